use cheliped_store::StoreError;
use cheliped_types::text::preview;

use crate::PayloadError;
use crate::schedule::ScheduleError;

/// Why a [`Scheduler`](crate::Scheduler) refused or failed a request.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CronError {
    /// The request is wrong, for the cause given. Nothing was changed.
    #[error("{0}")]
    Invalid(String),
    /// No job has this id.
    #[error("cron job not found: {}", preview(.0, 80))]
    NotFound(String),
    /// The job with this id was edited after the revision that the request expects.
    #[error("cron job {0} has been edited since it was read; read it again")]
    Changed(String),
    /// The store failed. A change may or may not have been made.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl CronError {
    pub(crate) fn invalid(cause: impl Into<String>) -> Self {
        Self::Invalid(cause.into())
    }
}

impl From<ScheduleError> for CronError {
    fn from(error: ScheduleError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<PayloadError> for CronError {
    fn from(error: PayloadError) -> Self {
        Self::Invalid(error.to_string())
    }
}
