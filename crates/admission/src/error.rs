use cheliped_store::{StoreError, Unique};

/// Why the ledger did not make a change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// A run has that key already, or another session that label.
    #[error("the {0} is already in use")]
    Taken(Unique),
    /// The session has as much queued input as it may.
    #[error("the session's queue is full")]
    QueueFull,
    /// The node has as many busy sessions, or as much open input, as it may.
    #[error("too much work is waiting")]
    Overloaded,
    /// The node is shutting down.
    #[error("the gateway is restarting")]
    Draining,
    /// The run has ended, or another attempt has taken it over.
    #[error("the run's lease is lost")]
    Fenced,
    /// The store failed. The change may or may not have been made.
    #[error(transparent)]
    Store(#[from] StoreError),
}
