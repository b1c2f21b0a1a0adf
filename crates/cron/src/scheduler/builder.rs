//! Starts a scheduler with defaults for all but the store and the runner.

use std::fmt;
use std::sync::Arc;

use cheliped_store::{Bus, Clock, MemoryBus, Records, SystemClock};

use super::Scheduler;
use crate::{CronConfig, JobRunner, SchedulerSettings, Webhooks};

/// The parts of a [`Scheduler`] that has not started yet. See [`Scheduler::builder`].
#[must_use]
pub struct SchedulerBuilder {
    records: Arc<dyn Records>,
    clock: Arc<dyn Clock>,
    bus: Arc<dyn Bus>,
    settings: SchedulerSettings,
}

impl Scheduler {
    /// Begins a scheduler that keeps its jobs in `records` and has `runner` do their work.
    pub fn builder(records: Arc<dyn Records>, runner: impl JobRunner) -> SchedulerBuilder {
        SchedulerBuilder {
            records,
            clock: Arc::new(SystemClock),
            bus: Arc::new(MemoryBus::default()),
            settings: SchedulerSettings::new(Arc::new(runner)),
        }
    }
}

impl SchedulerBuilder {
    /// Sets the clock. The default is the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Tells the other schedulers on the store of changes through `bus`. Without one, they notice
    /// within a minute.
    pub fn bus(self, bus: Arc<dyn Bus>) -> Self {
        Self { bus, ..self }
    }

    /// Sets the limits and the alert settings.
    pub fn config(self, config: CronConfig) -> Self {
        Self { settings: self.settings.config(config), ..self }
    }

    /// Sends webhook requests through `webhooks`. By default, a job with a webhook is refused.
    pub fn webhooks(self, webhooks: impl Webhooks) -> Self {
        Self { settings: self.settings.webhooks(Some(Arc::new(webhooks))), ..self }
    }

    /// Sets the IANA time zone of cron expressions that name none. The default is the host's.
    pub fn time_zone(self, zone: impl Into<String>) -> Self {
        Self { settings: self.settings.time_zone(&zone.into()), ..self }
    }

    /// Sets the agent under which jobs that name none are listed. The default is `main`.
    pub fn default_agent(self, agent_id: impl Into<String>) -> Self {
        Self { settings: self.settings.default_agent(&agent_id.into()), ..self }
    }

    /// Starts running jobs, beginning with what was interrupted or has fallen due.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Scheduler {
        Scheduler::start(self.records, self.clock, self.bus, self.settings)
    }
}

impl fmt::Debug for SchedulerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SchedulerBuilder").field(&self.settings).finish()
    }
}
