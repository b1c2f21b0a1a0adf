//! What can change while a scheduler runs.

use std::fmt;
use std::sync::Arc;

use crate::{CronConfig, JobRunner, Webhooks, schedule};

/// The parts of a [`Scheduler`](crate::Scheduler) that
/// [`reconfigure`](crate::Scheduler::reconfigure) replaces.
#[derive(Clone)]
#[must_use]
pub struct SchedulerSettings {
    pub(crate) runner: Arc<dyn JobRunner>,
    pub(crate) webhooks: Option<Arc<dyn Webhooks>>,
    pub(crate) config: CronConfig,
    pub(crate) zone: Option<String>,
    pub(crate) default_agent: String,
    pub(crate) max_offers: u32,
}

impl SchedulerSettings {
    /// The default settings, under which `runner` does the work of jobs.
    pub fn new(runner: Arc<dyn JobRunner>) -> Self {
        Self {
            runner,
            webhooks: None,
            config: CronConfig::default(),
            zone: schedule::host_zone(),
            default_agent: "main".into(),
            max_offers: 5,
        }
    }

    /// Sets the limits and the alert settings.
    pub fn config(self, config: CronConfig) -> Self {
        Self { config, ..self }
    }

    /// Sets the IANA time zone of cron expressions that name none. The default is the host's.
    ///
    /// A job keeps the zone that applied when its schedule was set.
    pub fn time_zone(self, zone: &str) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// Sets the agent under which jobs that name none are listed. The default is `main`.
    pub fn default_agent(self, agent_id: &str) -> Self {
        Self { default_agent: agent_id.into(), ..self }
    }

    /// Sets how often one slot is offered before it is given up, so that a job that brings its
    /// process down does not loop. The default is 5.
    pub fn max_offers(self, max_offers: u32) -> Self {
        Self { max_offers, ..self }
    }

    /// Sets what sends webhook requests. With `None`, the default, a job with a webhook is refused.
    pub fn webhooks(self, webhooks: Option<Arc<dyn Webhooks>>) -> Self {
        Self { webhooks, ..self }
    }
}

impl fmt::Debug for SchedulerSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchedulerSettings")
            .field("config", &self.config)
            .field("zone", &self.zone)
            .field("default_agent", &self.default_agent)
            .finish_non_exhaustive()
    }
}
