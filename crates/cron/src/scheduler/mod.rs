//! The handle, with one method for each of `cron.*`.

mod builder;
mod edit;
mod erase;
mod list;
mod scratch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Bus, Clock, Records, Versioned};
use tokio_util::sync::DropGuard;

pub use self::builder::SchedulerBuilder;
pub use self::erase::LoggedRun;
pub(crate) use self::scratch::MAX_BYTES as MAX_NOTES_BYTES;
use crate::engine::Engine;
use crate::storage::{DAMAGED, ENABLED, IndexKey, JobEntry, JobStore};
use crate::{
    Authority, CronError, CronGetParams, CronJob, CronStatus, CronStatusParams, SchedulerSettings,
};

const MAX_NAMED_DAMAGED: usize = 100;
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(5);

/// Keeps jobs and runs them on time. Clones are cheap, and share one scheduler.
///
/// Dropping the last clone stops the scheduler at once, as a crash would;
/// [`shutdown`](Self::shutdown) waits for runs first. A clone that the runner holds counts too, so
/// such a scheduler must be stopped by a call. Each change is one atomic write, so every method is
/// cancel-safe. The [crate's documentation](crate) has an example.
///
/// # Errors
///
/// Any method that returns a [`CronError`] gives [`CronError::Store`] if the store fails, and
/// [`CronError::NotFound`] if the job that the request names does not exist.
#[derive(Clone)]
pub struct Scheduler {
    engine: Arc<Engine>,
    _running: Arc<DropGuard>,
}

impl Scheduler {
    /// Starts running the jobs in `records`, beginning with what was interrupted or has fallen due.
    /// Schedulers that share a store tell each other of changes through `bus`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(
        records: Arc<dyn Records>,
        clock: Arc<dyn Clock>,
        bus: Arc<dyn Bus>,
        settings: SchedulerSettings,
    ) -> Self {
        let engine = Engine::start(JobStore::new(records), clock, bus, settings);
        let running = engine.activity.stopped.clone().drop_guard();
        Self { engine, _running: Arc::new(running) }
    }

    /// Replaces all settings, for every clone. Runs under way finish with the runner and the
    /// settings that they began with, and count towards the new limit on concurrent runs.
    ///
    /// A reconfiguration is no downtime: jobs that wait for their turn are neither slowed down nor
    /// recorded as missed. Only the time for which [`enabled`](crate::CronConfig::enabled) was false
    /// counts as downtime.
    pub fn reconfigure(&self, settings: SchedulerSettings) {
        self.engine.reconfigure(settings);
    }

    /// How many jobs there are, when the next is due, and which have been set aside.
    pub async fn status(&self, _params: CronStatusParams) -> Result<CronStatus, CronError> {
        let store = &self.engine.store;
        let is_enabled = self.engine.settings().config.is_enabled();
        let (counts, _) = store.counts().await?;
        let damaged = store.ids(DAMAGED, 0, MAX_NAMED_DAMAGED).await?;
        let soonest = store.index(ENABLED, None, damaged.len() + 1).await?;
        let next = soonest.iter().find(|key| !damaged.iter().any(|id| id == key.id()));
        let next = next.map(IndexKey::time).filter(|_| is_enabled);
        Ok(CronStatus::new(counts.total(), next).enabled(is_enabled).damaged(damaged))
    }

    /// Reads one job.
    pub async fn get(&self, params: CronGetParams) -> Result<CronJob, CronError> {
        Ok(self.find(&params.id).await?.value.view())
    }

    /// The authority of the job `id`; the default one if an operator made it.
    pub async fn authority(&self, id: &str) -> Result<Authority, CronError> {
        Ok(self.find(id).await?.value.authority)
    }

    /// Keeps further runs from starting, for good, and returns at once. Runs that are under way, or
    /// whose claim is being stored at this moment, go on. Jobs can still be read and edited.
    pub fn close(&self) {
        self.engine.close();
    }

    /// Calls [`close`](Self::close), and waits for the runs under way.
    pub async fn drain(&self) {
        self.engine.drain().await;
    }

    /// Drains for up to `timeout`, and then drops the runs that are left. Another scheduler, or
    /// the next start, takes them up at once.
    pub async fn shutdown(&self, timeout: Duration) {
        let _ = tokio::time::timeout(timeout, self.engine.drain()).await;
        let _ = tokio::time::timeout(HAND_OVER_TIMEOUT, self.engine.hand_over()).await;
    }

    /// Stops at once and writes nothing, as a crash would.
    pub fn stop(&self) {
        self.engine.activity.stopped.cancel();
    }

    async fn find(&self, id: &str) -> Result<Versioned<JobEntry>, CronError> {
        let found = self.engine.store.load(id).await?;
        found.filter(|job| !job.value.removed).ok_or_else(|| CronError::NotFound(id.into()))
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler").field(&self.engine.settings()).finish()
    }
}
