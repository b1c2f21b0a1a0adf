//! What a scheduler asks of its host.

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::StoreError;
use cheliped_types::{
    FailureKind, Principal, Route, RunContext, Timestamp, ToolPolicy, Usage, is_default,
};

use crate::{CronDeliveryStatus, CronEvent, CronJob, CronRunStatus};

/// Does the work of jobs. A closure from a [`Slot`] to a future of a [`Report`] is one.
#[async_trait]
pub trait JobRunner: Send + Sync + 'static {
    /// Does the work of `slot`, within the payload's timeout, and delivers the result to a chat if
    /// the job asks for that.
    ///
    /// The same slot is offered again after a crash, a lost lease or an `Err`, which means that the
    /// outcome cannot be told now. The future is dropped if its lease is lost, the scheduler
    /// stops, or it outlasts the payload's timeout by an hour.
    async fn run(&self, slot: Slot) -> Result<Report, StoreError>;

    /// Returns once the work of `slot` only waits for something, such as a person or a chat. Its
    /// place among the concurrent runs then goes to another job. The default never returns.
    async fn waiting(&self, _slot: &Slot) {
        std::future::pending().await
    }

    /// May refuse a job that is about to be added or edited, with the cause. An edit that only
    /// disables a job is not vetted.
    async fn vet(&self, _job: &CronJob) -> Result<(), String> {
        Ok(())
    }

    /// Tells a person about a job. The same alert may come again, under the same key.
    async fn alert(&self, _alert: Alert) -> Result<(), StoreError> {
        Ok(())
    }

    /// Hears of a change that this scheduler has stored. Must not block.
    fn changed(&self, _event: CronEvent) {}
}

#[async_trait]
impl<F, Run> JobRunner for F
where
    F: Fn(Slot) -> Run + Send + Sync + 'static,
    Run: Future<Output = Report> + Send,
{
    async fn run(&self, slot: Slot) -> Result<Report, StoreError> {
        Ok(self(slot).await)
    }
}

/// Sends results and alerts to the URLs that jobs name.
#[async_trait]
pub trait Webhooks: Send + Sync + 'static {
    /// POSTs `json` to `url`. A repeated request has the same `key`.
    async fn post(&self, url: &str, key: &str, json: Bytes) -> Result<(), WebhookError>;
}

/// Why a webhook request failed. The text must not hold the URL, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WebhookError {
    /// The request was turned down, and would be again.
    #[error("{0}")]
    Refused(String),
    /// The request was not taken, and is worth another try.
    #[error("{0}")]
    Unavailable(String),
    /// The request may have been taken, so it is not repeated.
    #[error("{0}")]
    Unknown(String),
}

record! {
    /// What a job's creator was allowed, and where it was. It is stored with the job, and never
    /// shown to clients.
    #[derive(Default)]
    pub struct Authority {} optional {
        /// Who made the job. An operator's job has none, and neither has one of format 1.
        principal: Option<Principal>,
        /// The application's own value for the run that made the job.
        context: RunContext,
        /// The layers of the creator's tool policy.
        tools: Vec<ToolPolicy>,
        /// The only skills that the creator's chat has, if that limits them.
        allowed_skills: Option<Vec<String>>,
        /// The chat in which the job was asked for.
        route: Option<Route>,
        /// The session that made it.
        session_key: Option<String>,
        /// The runtime that the job must run on.
        runtime: Option<String>,
    }

    /// One run that a job is owed. Each offer of it is the same, whatever has been edited since.
    pub struct Slot {
        /// The job, as it was at the first offer.
        job: CronJob,
        /// The job's authority at the first offer; the default one if an operator made the job.
        authority: Authority,
        /// Derives from the job and the time due, and so serves as an idempotency key.
        run_id: String,
        /// When the slot was due, or asked for by hand.
        due_at: Timestamp,
        /// When the slot was first offered.
        started_at: Timestamp,
    }

    /// How a run ended.
    pub struct Report {
        /// How the work ended. A failed delivery leaves it `ok`.
        status: CronRunStatus,
    } optional {
        /// If true, the job is switched off as this run is recorded, with no alert. Defaults to false.
        disables_job: bool,
        /// Why the run failed or was skipped.
        error: Option<String>,
        /// The class of the failure. Rate limits, overload, server and network errors and
        /// timeouts are retried.
        failure: Option<FailureKind>,
        /// The run's result. A webhook gets all of it, and the history 2000 characters.
        summary: Option<String>,
        /// Whether the work stopped short of a real result, so that it has not succeeded.
        incomplete: bool,
        /// What became of the result. For a job with a webhook, the scheduler fills this in.
        delivery_status: CronDeliveryStatus,
        /// Why the result did not arrive.
        delivery_error: Option<String>,
        /// Why the result is held back on purpose, such as `silent`. That is no failure, and holds for
        /// a webhook too.
        suppressed: Option<String>,
        /// The id of the session in which the run took place.
        session_id: Option<String>,
        /// The key of the session in which the run took place.
        session_key: Option<String>,
        /// The provider that answered.
        provider: Option<String>,
        /// The model that answered.
        model: Option<String>,
        /// The tokens that the run used.
        usage: Option<Usage>,
    }

    /// Something about a job that a person should know.
    pub struct Alert {
        /// Derives from the run and the kind, and so serves as an idempotency key.
        key: String,
        /// What the alert is about.
        kind: AlertKind,
        /// The job.
        job: CronJob,
        /// The job's authority.
        authority: Authority,
        /// The message. It holds no raw error, so it is fit for a chat.
        text: String,
    } optional {
        /// The chat that the job or the configuration names. Its channel may be `last`. Without
        /// one, the alert belongs wherever the job's results would go.
        destination: Option<Route>,
    }
}

words! {
    /// What an [`Alert`] is about.
    pub enum AlertKind {
        /// The job keeps failing, or its result did not arrive.
        Failing = "failing",
        /// The job works again.
        Recovered = "recovered",
        /// The scheduler has disabled it.
        Disabled = "disabled",
    }
}

impl Report {
    /// The work was done.
    pub fn ok() -> Self {
        Self::new(CronRunStatus::Ok)
    }

    /// The work failed.
    pub fn failed(kind: FailureKind, error: impl Into<String>) -> Self {
        Self::new(CronRunStatus::Error).failure(kind).error(error.into())
    }

    /// The work was not tried.
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::new(CronRunStatus::Skipped).error(reason.into())
    }
}
