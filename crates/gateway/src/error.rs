//! Errors in the protocol's terms. Nothing below the wire uses these.

use cheliped_agents::Error;
use cheliped_delivery::DeliveryState;
use cheliped_protocol::wire::{self, ErrorDetails, Scope};

/// The error that a client of the wire protocol gets for `error`.
pub fn to_wire(error: Error) -> wire::Error {
    let message = error.to_string();
    let because = |reason: &str| ErrorDetails::new().reason(reason);
    let lasting = |details| wire::Error::unavailable(&message).retryable(false).with(details);
    match error {
        Error::KeyConflict => wire::Error::invalid(message).with(because("chat-request-conflict")),
        Error::Forbidden(scope) => wire::Error::missing_scope(Scope::new(scope)),
        Error::QueueFull => wire::Error::try_again(message).with(because("queue-full")),
        Error::Overloaded => wire::Error::try_again(message).with(because("overloaded")),
        Error::Stopping => wire::Error::try_again(message).with(because("gateway-restarting")),
        Error::RunFailed(run, failure) => lasting(because(failure.kind.as_str()).run_id(run.id())),
        Error::Undelivered(DeliveryState::Failed, _) => lasting(because("failed")),
        Error::Undelivered(DeliveryState::Unknown, _) => lasting(because("unknown_after_send")),
        Error::Undelivered(..) => lasting(because("OUTBOUND_DELIVERY_QUEUED")),
        #[cfg(feature = "cron")]
        Error::Cron(error) => error.into(),
        error if error.is_invalid() => wire::Error::invalid(message),
        error if error.is_retryable() => wire::Error::try_again(message),
        _ => wire::Error::unavailable(message),
    }
}

#[cfg(feature = "server")]
pub(crate) fn store_failed(error: cheliped_store::StoreError) -> wire::Error {
    to_wire(error.into())
}
