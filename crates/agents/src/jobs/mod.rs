//! Runs the scheduler's jobs as turns of the agents.
//!
//! A slot may be offered again at any point, on any node. So each step has a key that derives from
//! the slot, and a step that has been taken is found to be done.

mod context;
mod policy;
mod reminder;
mod report;
mod request;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::Run;
use cheliped_cron::{
    Alert, CronAgentTurn, CronDelivery, CronDeliveryMode, CronEvent, CronJob, CronPayload,
    CronSessionTarget, JobRunner, Report, Slot,
};
use cheliped_delivery::Courier;
use cheliped_heartbeat::Heartbeats;
use cheliped_sessions::SystemEvent;
use cheliped_store::{Stopwatch, StoreError};
use cheliped_types::{Backoff, FailureKind, ReplyPayload};
use tokio::time::sleep;

use self::context::JobContext;
pub(crate) use self::context::principal;
use crate::access::{Access, REVOKED};
use crate::error::Error;
use crate::events::Event;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::tasks::Tasks;

/// The pauses while the store is down, or the node has no room for the job's run.
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));

/// How soon a job that only waits gives its place up.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Jobs {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) access: Arc<Access>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) courier: Courier,
    pub(crate) heartbeats: Heartbeats,
}

impl Jobs {
    /// Takes `slot` to its end. Its time limit counts on `watch`, so that downtime never does.
    async fn run_slot(&self, slot: &Slot, watch: &mut Stopwatch) -> Result<Report, Error> {
        let context = JobContext::of(self, &slot.job, &slot.authority).await?;
        if !self.is_authorized(&context).await? {
            return self.revoke(slot).await;
        }
        let mut job = slot.job.clone();
        if let CronPayload::SystemEvent(event) = &slot.job.payload {
            if context.principal.is_owner() {
                return self.remind(&context, slot, &event.text).await;
            }
            // A heartbeat has the owner's authority, so a guest's reminder gets a turn of its own.
            job.payload = reminder_turn(&event.text).into();
            job.session_target = CronSessionTarget::Current;
            job.delivery = Some(CronDelivery::new(CronDeliveryMode::Announce));
        }
        let context = JobContext { job: &job, ..context };
        let work = self.work(&context, slot, watch).await?;
        if !self.is_authorized(&context).await? {
            return self.revoke(slot).await;
        }
        let report = self.deliver(&context, slot, &work).await?;
        self.settle(&work).await?;
        Ok(report)
    }

    async fn is_authorized(&self, context: &JobContext<'_>) -> Result<bool, StoreError> {
        self.access.is_authorized(context.agent, &context.principal).await
    }

    async fn revoke(&self, slot: &Slot) -> Result<Report, Error> {
        self.abandon(slot).await?;
        Ok(Report::skipped(REVOKED).disables_job(true))
    }

    /// An alert with no chat to go to waits for the session's next turn.
    async fn tell(&self, alert: Alert) -> Result<(), Error> {
        let context = JobContext::of(self, &alert.job, &alert.authority).await?;
        if !self.is_authorized(&context).await? {
            return Ok(());
        }
        if let Some(route) = context.alert_route(self, alert.destination.as_ref()).await? {
            let key = format!("cron-alert:{}", alert.key);
            return Ok(self.courier.send(&key, route, ReplyPayload::new(alert.text)).await?);
        }
        let event = SystemEvent::new(alert.text, self.sessions.now())
            .context_key("cron-alert")
            .private(context.principal.is_owner());
        self.sessions.leave_event(&context.session(self).await?, event).await
    }
}

#[async_trait]
impl JobRunner for Jobs {
    async fn run(&self, slot: Slot) -> Result<Report, StoreError> {
        let mut watch = Stopwatch::start();
        let mut retries = 0;
        // The scheduler bounds the whole, and drops this if the store stays down.
        loop {
            match self.run_slot(&slot, &mut watch).await {
                Ok(report) => return Ok(report),
                Err(error) if error.is_invalid() => {
                    return Ok(Report::failed(FailureKind::Format, error.to_string()));
                }
                Err(error) => tracing::debug!(job = slot.job.id, %error, "a job is held up"),
            }
            sleep(RETRY.delay(retries)).await;
            retries = retries.saturating_add(1);
        }
    }

    async fn waiting(&self, slot: &Slot) {
        let is_reminder = matches!(slot.job.payload, CronPayload::SystemEvent(_));
        let waits = |run: Run| run.is_parked() || !run.is_open();
        loop {
            sleep(LOOK_EVERY).await;
            let run = self.sessions.store.run(&request::key(slot)).await;
            if run.is_ok_and(|run| run.map_or(is_reminder, waits)) {
                return;
            }
        }
    }

    async fn vet(&self, job: &CronJob) -> Result<(), String> {
        let vet = async {
            let authority = Default::default();
            let context = JobContext::of(self, job, &authority).await?;
            context.vet_delivery(self)?;
            request::vet(self, &context).await
        };
        vet.await.map_err(|error| error.to_string())
    }

    async fn alert(&self, alert: Alert) -> Result<(), StoreError> {
        self.tell(alert).await.map_err(|error| StoreError::Unavailable(error.into()))
    }

    fn changed(&self, event: CronEvent) {
        self.sessions.observer.notify(Event::Job(event.into()));
    }
}

/// The turn that stands in for a reminder whose creator may not wake the heartbeat.
pub(crate) fn reminder_turn(text: &str) -> CronAgentTurn {
    CronAgentTurn::new(format!("Pass this reminder on: {text}"))
}
