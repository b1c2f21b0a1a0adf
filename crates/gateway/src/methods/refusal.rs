//! Why a request was not carried out, in the protocol's terms.

use cheliped_admission::LedgerError;
use cheliped_protocol::wire::{Error, ErrorDetails};
use cheliped_store::StoreError;

/// Why a transaction changed nothing, or may not have.
pub(crate) enum Refusal {
    /// The request does not fit the session.
    Request(Error),
    /// The send policy forbids it. Unlike the others, this holds for a repeat of a stored run too.
    Blocked,
    Ledger(LedgerError),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

impl From<LedgerError> for Refusal {
    fn from(error: LedgerError) -> Self {
        Self::Ledger(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let error = match refusal {
            Refusal::Request(error) => return error,
            Refusal::Blocked => return Self::invalid("send blocked by session policy"),
            Refusal::Ledger(error) => error,
        };
        let reason = match error {
            LedgerError::Store(error) => return store_failed(error),
            LedgerError::Taken(_) => return Self::invalid(error.to_string()),
            LedgerError::Draining => "gateway-restarting",
            LedgerError::QueueFull => "queue-full",
            _ => "overloaded",
        };
        Self::try_again(error.to_string()).with(ErrorDetails::new().reason(reason.to_owned()))
    }
}

/// A backend's own words stay in the log, since they may name hosts or paths.
pub(crate) fn store_failed(error: StoreError) -> Error {
    tracing::warn!(%error, "a request failed in the store");
    match error {
        StoreError::Damaged(_) => {
            Error::unavailable("the store holds a damaged value; the gateway's log names it")
        }
        StoreError::Full | StoreError::Contended => Error::try_again(error.to_string()),
        _ => Error::try_again("the store is unavailable"),
    }
}
