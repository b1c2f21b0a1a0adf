//! A job's runs, as events and as history.

use cheliped_types::{Timestamp, Usage, is_default};

use super::{
    CronAction, CronCompletion, CronDeliveryStatus, CronErrorReason, CronJob, CronRunStatus,
};

schema_record! {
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
        /// When the run ended.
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
        /// When the run started.
        run_at_ms: Option<Timestamp>,
        /// How long the run took.
        duration_ms: Option<u64>,
        /// How the work ended.
        status: Option<CronRunStatus>,
        /// How the work and its delivery ended, taken together.
        completion_status: Option<CronCompletion>,
        /// Why the run failed or was skipped.
        error: Option<String>,
        /// The class of that failure.
        error_reason: Option<CronErrorReason>,
        /// The first 2000 characters of the run's result.
        summary: Option<String>,
        /// What else an operator should know, such as slots that it stood in for.
        diagnostics: Option<CronDiagnostics>,
        /// Whether the result arrived, if that is known.
        delivered: Option<bool>,
        /// What became of the result.
        delivery_status: Option<CronDeliveryStatus>,
        /// Why the result did not arrive.
        delivery_error: Option<String>,
        /// Why the result was held back on purpose, such as `silent`.
        delivery_suppression_reason: Option<String>,
        /// The id of the session in which the run took place.
        session_id: Option<String>,
        /// The key of the session in which the run took place.
        session_key: Option<String>,
        /// The provider that answered.
        provider: Option<String>,
        /// The model that answered.
        model: Option<String>,
        /// The tokens that the run used.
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
        /// The time that the remark concerns.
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
