/// Any error of a backend.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a store could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The backend failed. A write that ends this way may or may not have been applied.
    #[error("the store is unavailable: {0}")]
    Unavailable(BoxError),
    /// There is no room. Nothing was written.
    #[error("the store is full")]
    Full,
    /// A stored value cannot be read, or a value cannot be put in stored form.
    #[error("the store holds a damaged value: {0}")]
    Damaged(BoxError),
    /// Other writers kept getting there first. Nothing was written.
    #[error("the store is too busy with other writes to the same value")]
    Contended,
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.into())
    }
}

/// Why a conditional write failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The expected version no longer stands. Nothing was written; read again and decide again.
    #[error("another writer changed the value first")]
    Conflict,
    /// A value that must be unique is in use. Nothing was written.
    #[error("the {0} is already in use")]
    Taken(Unique),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

cheliped_types::words! {
    /// The values that stores keep unique.
    pub enum Unique {
        /// A run's key, among all runs.
        RunKey = "run key",
        /// A session's label, among its agent's sessions.
        Label = "label",
    }
}
