//! The handle, with one method for each of `cron.*`.

mod edit;
mod erase;
mod list;
mod scratch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_protocol::wire::{CronGetParams, CronJob, CronStatus, CronStatusParams};
use cheliped_store::{Bus, Clock, MemoryBus, Records, SystemClock, Versioned};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

pub use self::erase::LoggedRun;
pub(crate) use self::scratch::MAX_BYTES as MAX_NOTES_BYTES;
use crate::engine::{Activity, Engine};
use crate::ledger::{DAMAGED, ENABLED, IndexKey, Ledger, Stored};
use crate::{Authority, CronConfig, CronError, JobRunner, Webhooks, schedule};

const MAX_NAMED_DAMAGED: usize = 100;
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(5);

/// Keeps jobs and runs them on time. Clones share one scheduler.
///
/// Dropping the last clone stops it at once, as a crash would. [`shutdown`](Self::shutdown) is
/// gentler. Each change is one atomic write, so every method is cancel-safe.
#[derive(Clone)]
pub struct Scheduler {
    engine: Arc<Engine>,
    defaults: Arc<Defaults>,
    _running: Arc<DropGuard>,
}

/// What applies to a job that does not say.
#[derive(Debug)]
struct Defaults {
    zone: Option<String>,
    agent_id: String,
}

/// The parts of a [`Scheduler`] that has not started yet.
#[must_use]
pub struct SchedulerBuilder {
    records: Arc<dyn Records>,
    runner: Box<dyn JobRunner>,
    webhooks: Option<Box<dyn Webhooks>>,
    clock: Arc<dyn Clock>,
    bus: Arc<dyn Bus>,
    config: CronConfig,
    defaults: Defaults,
}

impl SchedulerBuilder {
    /// Tells the time by `clock`.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Tells the other schedulers on the store of changes through `bus`. Without one, they notice
    /// within a minute.
    pub fn bus(self, bus: Arc<dyn Bus>) -> Self {
        Self { bus, ..self }
    }

    /// Follows `config`.
    pub fn config(self, config: CronConfig) -> Self {
        Self { config, ..self }
    }

    /// Sends webhook requests through `webhooks`. Without that, jobs with a webhook are refused.
    pub fn webhooks(self, webhooks: impl Webhooks) -> Self {
        Self { webhooks: Some(Box::new(webhooks)), ..self }
    }

    /// Gives this IANA time zone, instead of the host's, to cron expressions that name none.
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.defaults.zone = Some(zone.into());
        self
    }

    /// Lists under this agent, instead of `main`, the jobs that name none.
    pub fn default_agent(mut self, agent_id: impl Into<String>) -> Self {
        self.defaults.agent_id = agent_id.into();
        self
    }

    /// Starts running jobs, beginning with what was interrupted or has fallen due.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Scheduler {
        let Self { records, runner, webhooks, clock, bus, config, mut defaults } = self;
        defaults.zone = defaults.zone.or_else(schedule::host_zone);
        let (ledger, started_at, activity) =
            (Ledger::new(records), clock.now(), Activity::default());
        let running = activity.stopped.clone().drop_guard();
        let engine =
            Arc::new(Engine { ledger, runner, webhooks, clock, bus, config, started_at, activity });
        engine.start();
        Scheduler { engine, defaults: Arc::new(defaults), _running: Arc::new(running) }
    }
}

impl Scheduler {
    /// Begins a scheduler that keeps its jobs in `records` and has `runner` do their work.
    pub fn builder(records: Arc<dyn Records>, runner: impl JobRunner) -> SchedulerBuilder {
        SchedulerBuilder {
            records,
            runner: Box::new(runner),
            webhooks: None,
            clock: Arc::new(SystemClock),
            bus: Arc::new(MemoryBus::default()),
            config: CronConfig::default(),
            defaults: Defaults { zone: None, agent_id: "main".into() },
        }
    }

    /// How many jobs there are, when the next is due, and which have been set aside.
    pub async fn status(&self, _params: CronStatusParams) -> Result<CronStatus, CronError> {
        let (ledger, is_enabled) = (&self.engine.ledger, self.engine.config.is_enabled());
        let (counts, _) = ledger.counts().await?;
        let damaged = ledger.ids(DAMAGED, 0, MAX_NAMED_DAMAGED).await?;
        let soonest = ledger.index(ENABLED, None, damaged.len() + 1).await?;
        let next = soonest.iter().find(|key| !damaged.iter().any(|id| id == key.id()));
        let next = next.map(IndexKey::time).filter(|_| is_enabled);
        Ok(CronStatus::new(is_enabled, counts.total(), next).damaged(damaged))
    }

    /// One job.
    pub async fn get(&self, params: CronGetParams) -> Result<CronJob, CronError> {
        Ok(self.find(&params.id).await?.value.view())
    }

    /// The authority of the job `id`; the default one if an operator made it.
    pub async fn authority(&self, id: &str) -> Result<Authority, CronError> {
        Ok(self.find(id).await?.value.authority)
    }

    /// Starts no further run, and waits for those under way. Jobs can still be read and edited.
    pub async fn drain(&self) {
        self.engine.drain().await;
    }

    /// Drains for up to `patience`, and then drops the runs that are left. Another scheduler, or
    /// the next start, takes them up at once.
    pub async fn shutdown(&self, patience: Duration) {
        let _ = timeout(patience, self.engine.drain()).await;
        let _ = timeout(HAND_OVER_PATIENCE, self.engine.hand_over()).await;
    }

    /// Stops at once and writes nothing, as a crash would.
    pub fn stop(&self) {
        self.engine.activity.stopped.cancel();
    }

    async fn find(&self, id: &str) -> Result<Versioned<Stored>, CronError> {
        let found = self.engine.ledger.load(id).await?;
        found.filter(|job| !job.value.removed).ok_or_else(|| CronError::NotFound(id.into()))
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler").field(&self.engine.config).finish()
    }
}

impl fmt::Debug for SchedulerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SchedulerBuilder").field(&self.config).finish()
    }
}
