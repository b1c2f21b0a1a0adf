//! The fixed words that describe a run.

use cheliped_types::FailureKind;
use schemars::JsonSchema;

words! {
    /// What happened to a job.
    #[derive(JsonSchema)]
    pub enum CronAction {
        /// The job was added.
        Added = "added",
        /// The job was edited.
        Updated = "updated",
        /// The job was removed.
        Removed = "removed",
        /// A run started, or was taken up again.
        Started = "started",
        /// A run ended, or a slot was missed.
        Finished = "finished",
    }

    /// How a run's work ended.
    #[derive(JsonSchema)]
    pub enum CronRunStatus {
        /// The work was done.
        Ok = "ok",
        /// The work failed.
        Error = "error",
        /// The work was not tried.
        Skipped = "skipped",
    }

    /// How a run's work and delivery ended, taken together.
    #[derive(JsonSchema)]
    pub enum CronCompletion {
        /// The work and its delivery succeeded.
        Succeeded = "succeeded",
        /// The work or its delivery failed.
        Failed = "failed",
        /// The result may not have arrived.
        Unknown = "unknown",
    }

    /// What became of a run's result.
    #[derive(Default, JsonSchema)]
    pub enum CronDeliveryStatus {
        /// The result arrived.
        Delivered = "delivered",
        /// The result was held back, or could not be sent.
        NotDelivered = "not-delivered",
        /// The result may have arrived.
        Unknown = "unknown",
        /// The job sends none.
        #[default]
        NotRequested = "not-requested",
    }

    /// The class of a run's failure.
    #[derive(JsonSchema)]
    pub enum CronErrorReason {
        /// The provider has no key, or rejects it.
        Auth = "auth",
        /// The key has been revoked.
        AuthPermanent = "auth_permanent",
        /// The provider wants to be paid.
        Billing = "billing",
        /// Too many requests.
        RateLimit = "rate_limit",
        /// The provider has no capacity.
        Overloaded = "overloaded",
        /// The run took too long, or the provider cannot be reached.
        Timeout = "timeout",
        /// The provider failed.
        ServerError = "server_error",
        /// There is no such model.
        ModelNotFound = "model_not_found",
        /// The provider rejects the request's form.
        Format = "format",
        /// The conversation does not fit the model.
        ContextOverflow = "context_overflow",
        /// The model gave nothing.
        EmptyResponse = "empty_response",
        /// Anything else.
        Unknown = "unknown",
    }
}

impl From<FailureKind> for CronErrorReason {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Auth => Self::Auth,
            FailureKind::AuthPermanent => Self::AuthPermanent,
            FailureKind::Billing => Self::Billing,
            FailureKind::RateLimit => Self::RateLimit,
            FailureKind::Overloaded => Self::Overloaded,
            FailureKind::Timeout | FailureKind::Unreachable => Self::Timeout,
            FailureKind::ServerError => Self::ServerError,
            FailureKind::ModelNotFound => Self::ModelNotFound,
            FailureKind::Format => Self::Format,
            FailureKind::ContextOverflow => Self::ContextOverflow,
            FailureKind::EmptyResponse => Self::EmptyResponse,
            _ => Self::Unknown,
        }
    }
}
