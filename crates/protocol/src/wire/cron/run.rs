//! A job's runs, as events and as history.

use schemars::JsonSchema;

use super::CronJob;
use crate::{FailureKind, Timestamp, Usage, is_default};

wire! {
    /// A job has changed, started or finished.
    pub struct CronEvent {
        /// The job.
        job_id: String,
        /// What happened.
        action: CronAction,
        /// As much of a run as there is to tell.
        #[serde(flatten)]
        run: CronRun,
    } optional {
        /// The job as it now is.
        job: Option<Box<CronJob>>,
    }

    /// What became of one slot of a job, or of one run by hand.
    pub struct CronRunLogEntry {
        /// When it ended.
        ts: Timestamp,
        /// The job.
        job_id: String,
        /// Always `finished`.
        action: CronAction,
        /// The run.
        #[serde(flatten)]
        run: CronRun,
    } optional {
        /// The job's name at the time.
        job_name: Option<String>,
    }

    /// One run of a job.
    #[derive(Default)]
    pub struct CronRun {} optional {
        /// `<job id>:<time due>` for a slot, and `manual:<job id>:<time>:<number>` for a run by hand.
        run_id: Option<String>,
        /// When it started.
        run_at_ms: Option<Timestamp>,
        /// How long it took.
        duration_ms: Option<u64>,
        /// How the work ended.
        status: Option<CronRunStatus>,
        /// How the work and its delivery ended, taken together.
        completion_status: Option<CronCompletion>,
        /// Why it failed or was skipped.
        error: Option<String>,
        /// The class of that failure.
        error_reason: Option<CronErrorReason>,
        /// The first 2000 characters of its result.
        summary: Option<String>,
        /// What else an operator should know, such as slots that it stood in for.
        diagnostics: Option<CronDiagnostics>,
        /// Whether the result arrived, if that is known.
        delivered: Option<bool>,
        /// What became of the result.
        delivery_status: Option<CronDeliveryStatus>,
        /// Why it did not arrive.
        delivery_error: Option<String>,
        /// Why it was held back on purpose, such as `silent`.
        delivery_suppression_reason: Option<String>,
        /// The id of the session in which it ran.
        session_id: Option<String>,
        /// That session's key.
        session_key: Option<String>,
        /// The provider that answered.
        provider: Option<String>,
        /// The model that answered.
        model: Option<String>,
        /// The tokens that it used.
        usage: Option<CronUsage>,
        /// When the job is next due.
        next_run_at_ms: Option<Timestamp>,
    }

    /// Remarks on a run.
    pub struct CronDiagnostics {
        /// The remarks.
        entries: Vec<CronDiagnostic>,
    }

    /// One remark on a run.
    pub struct CronDiagnostic {
        /// The time that it concerns.
        ts: Timestamp,
        /// `cron-preflight` for the schedule, or `agent-run` for the work.
        source: String,
        /// `info`, `warn` or `error`.
        severity: String,
        /// The remark.
        message: String,
    }

    /// The tokens that a run used.
    pub struct CronUsage {
        /// Prompt tokens that no cache served or stored.
        #[serde(rename = "input_tokens")]
        input: u64,
        /// Generated tokens.
        #[serde(rename = "output_tokens")]
        output: u64,
        /// All tokens.
        #[serde(rename = "total_tokens")]
        total: u64,
    } optional {
        /// Prompt tokens served from the provider's cache.
        #[serde(rename = "cache_read_tokens")]
        cache_read: u64,
        /// Prompt tokens written to the provider's cache.
        #[serde(rename = "cache_write_tokens")]
        cache_write: u64,
    }
}

impl From<Usage> for CronUsage {
    fn from(usage: Usage) -> Self {
        Self::new(usage.input, usage.output, usage.total())
            .cache_read(usage.cache_read)
            .cache_write(usage.cache_write)
    }
}

words! {
    /// What happened to a job.
    #[derive(JsonSchema)]
    pub enum CronAction {
        /// It was added.
        Added = "added",
        /// It was edited.
        Updated = "updated",
        /// It was removed.
        Removed = "removed",
        /// A run started, or was taken up again.
        Started = "started",
        /// A run ended, or a slot was missed.
        Finished = "finished",
    }

    /// How a run's work ended.
    #[derive(JsonSchema)]
    pub enum CronRunStatus {
        /// It was done.
        Ok = "ok",
        /// It failed.
        Error = "error",
        /// It was not tried.
        Skipped = "skipped",
    }

    /// How a run's work and delivery ended, taken together.
    #[derive(JsonSchema)]
    pub enum CronCompletion {
        /// Both went as they should.
        Succeeded = "succeeded",
        /// One did not.
        Failed = "failed",
        /// The result may not have arrived.
        Unknown = "unknown",
    }

    /// What became of a run's result.
    #[derive(Default, JsonSchema)]
    pub enum CronDeliveryStatus {
        /// It arrived.
        Delivered = "delivered",
        /// It was held back, or could not be sent.
        NotDelivered = "not-delivered",
        /// It may have arrived.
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
        /// It took too long, or the provider cannot be reached.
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
