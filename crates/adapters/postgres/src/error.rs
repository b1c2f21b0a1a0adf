//! This crate's errors, and the way from the driver's to the ports'. None of them quotes the URL.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{BoxError, ItemKind, StoreError, Unique, WriteError};
use deadpool_postgres::PoolError;
use tokio_postgres::error::{DbError, SqlState};

/// Why a setting cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionsError {
    /// The URL has this problem.
    #[error("the database URL {0}")]
    Url(String),
    /// PostgreSQL would cut the schema's name short, or take it to mean something else.
    #[error(
        "a schema's name has 1 to 63 bytes and no NUL, does not start with pg_, and is not $user"
    )]
    Schema,
}

/// Why a store cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// A setting is wrong.
    #[error(transparent)]
    Options(#[from] OptionsError),
    /// A later release has migrated the schema. It has not been changed.
    #[error(
        "the schema {schema} has format {found}, and this release reads up to format {supported}; upgrade Cheliped"
    )]
    #[non_exhaustive]
    Newer {
        /// The schema.
        schema: String,
        /// The schema's format version.
        found: usize,
        /// The latest format version that this release reads.
        supported: usize,
    },
    /// The server cannot be reached or trusted, or it refused.
    #[error("cannot open the PostgreSQL store: {0}")]
    Failed(BoxError),
}

/// Why a dump was not imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// The store holds something already. Nothing was written.
    #[error("the target is not empty: it holds {0}")]
    NotEmpty(ItemKind),
    /// The items do not come to the dump's counts. Nothing was written.
    #[error("the source counts {expected} {kind}, but {found} arrived")]
    #[non_exhaustive]
    Miscount {
        /// Which items.
        kind: ItemKind,
        /// How many the dump counts.
        expected: u64,
        /// How many the store counts.
        found: u64,
    },
    /// The source or the target failed. All was written, or nothing.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why a statement has no answer.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum QueryError {
    #[error("{}", describe(.0))]
    Driver(Arc<tokio_postgres::Error>),
    #[error("PostgreSQL did not answer within {0:?}")]
    Timeout(Duration),
    #[error("the PostgreSQL store is closed")]
    Closed,
}

impl QueryError {
    pub(crate) fn code(&self) -> Option<&SqlState> {
        self.refusal().map(DbError::code)
    }

    /// Whether the server has undone the statement for a reason of its own, which says nothing
    /// against the connection.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(
            self.code(),
            Some(
                &(SqlState::UNIQUE_VIOLATION
                    | SqlState::T_R_DEADLOCK_DETECTED
                    | SqlState::QUERY_CANCELED
                    | SqlState::PROGRAM_LIMIT_EXCEEDED)
            )
        )
    }

    fn refusal(&self) -> Option<&DbError> {
        if let Self::Driver(error) = self { error.as_db_error() } else { None }
    }
}

/// Without the server's details, which can quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for QueryError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error.into())
    }
}

impl From<PoolError> for QueryError {
    fn from(error: PoolError) -> Self {
        if let PoolError::Backend(error) = error { error.into() } else { Self::Closed }
    }
}

impl From<QueryError> for StoreError {
    fn from(error: QueryError) -> Self {
        let cause = error.to_string().into();
        match error.code() {
            Some(&SqlState::DISK_FULL) => Self::Full,
            Some(&SqlState::T_R_DEADLOCK_DETECTED) => Self::Contended,
            Some(
                &(SqlState::DATA_CORRUPTED
                | SqlState::INDEX_CORRUPTED
                | SqlState::PROGRAM_LIMIT_EXCEEDED),
            ) => Self::Damaged(cause),
            _ => Self::Unavailable(cause),
        }
    }
}

impl From<QueryError> for WriteError {
    fn from(error: QueryError) -> Self {
        let refusal = error.refusal().filter(|it| *it.code() == SqlState::UNIQUE_VIOLATION);
        match refusal.and_then(DbError::constraint) {
            Some("runs_by_key") => Self::Taken(Unique::RunKey),
            Some("sessions_by_label") => Self::Taken(Unique::Label),
            _ => Self::Store(error.into()),
        }
    }
}

impl From<QueryError> for OpenError {
    fn from(error: QueryError) -> Self {
        Self::Failed(error.to_string().into())
    }
}

impl From<QueryError> for ImportError {
    fn from(error: QueryError) -> Self {
        Self::Store(error.into())
    }
}
