//! Wires the services of one configuration to the engines that run for the life of the process.

use std::fmt;
use std::sync::Arc;

use cheliped_admission::{Ledger, Store};
use cheliped_budget::Meter;
use cheliped_delivery::Courier;
use cheliped_heartbeat::Heartbeats;
use cheliped_remote::Workers;
use cheliped_store::Clock;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use crate::access::Access;
use crate::approvals::Approvals;
use crate::beats::Beats;
use crate::erase::Eraser;
use crate::events::Observer;
use crate::notices::Notice;
use crate::outbound::{Outbound, Sending};
use crate::revoke::Revoker;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::submit::Submitter;
use crate::tasks::Tasks;
use crate::tools::Tools;
use crate::turns::{Hosts, Turns};

/// What outlives a reload. Each engine is told of a new configuration, and none is replaced.
pub(crate) struct Engines {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    #[cfg(feature = "cron")]
    pub(crate) bus: Arc<dyn cheliped_store::Bus>,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) ledger: Ledger,
    pub(crate) courier: Courier,
    pub(crate) heartbeats: Heartbeats,
    pub(crate) workers: Workers,
    pub(crate) meter: Arc<Meter>,
    pub(crate) decided: Arc<Notify>,
    pub(crate) notices: UnboundedSender<Notice>,
}

/// The services of one configuration, for a front end to pick from when it is put together. Keep
/// the few that you use, and pick them anew after a [reload](crate::Agents::reload).
#[non_exhaustive]
pub struct Services {
    /// The configuration that these services follow.
    pub settings: Arc<Settings>,
    /// Finds, reads and changes sessions.
    pub sessions: Arc<Sessions>,
    /// Turns requests into runs.
    pub submitter: Arc<Submitter>,
    /// Decides who has access, and who is an owner.
    pub access: Arc<Access>,
    /// Stops the work of somebody who is no longer let in.
    pub revoker: Arc<Revoker>,
    /// The calls that wait for a person.
    pub approvals: Arc<Approvals>,
    /// Stops runs and their background tasks.
    pub tasks: Arc<Tasks>,
    /// Sends messages to chats.
    pub outbound: Arc<Outbound>,
    /// Erases sessions.
    pub eraser: Arc<Eraser>,
    /// Reports what has been spent.
    pub meter: Arc<Meter>,
    /// Wakes agents, and reports on their beats.
    pub heartbeats: Heartbeats,
    /// Holds the scheduled jobs.
    #[cfg(feature = "cron")]
    pub scheduler: cheliped_cron::Scheduler,
    /// Answers remote workers, together with [`hosts`](Self::hosts).
    pub workers: Workers,
    /// What the turns of remote workers are served with.
    pub hosts: Arc<dyn cheliped_remote::TurnHosts>,
}

impl Engines {
    /// Makes the services for `settings`, and has every engine use them from now on.
    #[cfg_attr(not(feature = "cron"), expect(unused_variables))]
    pub(crate) fn install(&self, settings: Arc<Settings>, previous: Option<&Services>) -> Services {
        let config = &settings.config;
        let sessions = Arc::new(Sessions {
            ledger: self.ledger.clone(),
            store: self.store.clone(),
            settings: settings.clone(),
            clock: self.clock.clone(),
            observer: self.observer.clone(),
        });
        let access = Arc::new(Access::new(settings.clone(), self.store.clone()));
        let tasks = Arc::new(Tasks { settings: settings.clone(), sessions: sessions.clone() });
        let outbound = Arc::new(Outbound {
            courier: self.courier.clone(),
            settings: settings.clone(),
            sessions: sessions.clone(),
        });
        let approvals = Arc::new(Approvals::new(
            sessions.clone(),
            access.clone(),
            self.courier.clone(),
            self.decided.clone(),
        ));

        let sending = Sending { settings: settings.clone(), observer: self.observer.clone() };
        self.courier.configure(settings.accounts.clone(), Arc::new(sending));
        self.meter.configure(settings.budget.clone());
        self.workers.configure(config.workers.as_ref(), config.ledger.poll);
        let beats = Beats {
            settings: settings.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            courier: self.courier.clone(),
        };
        self.heartbeats.configure(settings.heartbeats.clone(), Arc::new(beats));
        #[cfg(feature = "cron")]
        let scheduler = self.schedule(&sessions, &access, &tasks, previous);

        let tools = Tools {
            settings: settings.clone(),
            sessions: sessions.clone(),
            tasks: tasks.clone(),
            outbound: outbound.clone(),
            #[cfg(feature = "cron")]
            access: access.clone(),
            #[cfg(feature = "cron")]
            scheduler: scheduler.clone(),
        };
        let hosts = Arc::new(Hosts::new(
            tools,
            approvals.clone(),
            self.meter.clone(),
            self.notices.clone(),
        ));
        let turns = Turns {
            settings: settings.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            outbound: outbound.clone(),
            hosts: hosts.clone(),
            workers: self.workers.clone(),
        };
        self.ledger.configure(Arc::new(turns), config.resolved_ledger(self.clock.clone()));

        Services {
            submitter: Arc::new(Submitter { sessions: sessions.clone(), tasks: tasks.clone() }),
            revoker: Arc::new(Revoker {
                sessions: sessions.clone(),
                access: access.clone(),
                tasks: tasks.clone(),
                #[cfg(feature = "cron")]
                scheduler: scheduler.clone(),
            }),
            eraser: Arc::new(Eraser {
                settings: settings.clone(),
                sessions: sessions.clone(),
                tasks: tasks.clone(),
                approvals: approvals.clone(),
                courier: self.courier.clone(),
                heartbeats: self.heartbeats.clone(),
                workers: self.workers.clone(),
                meter: self.meter.clone(),
                #[cfg(feature = "cron")]
                scheduler: scheduler.clone(),
            }),
            meter: self.meter.clone(),
            heartbeats: self.heartbeats.clone(),
            workers: self.workers.clone(),
            #[cfg(feature = "cron")]
            scheduler,
            settings,
            sessions,
            access,
            approvals,
            tasks,
            outbound,
            hosts,
        }
    }

    /// The scheduler takes up its jobs at once, so it starts only when it can be given a runner.
    #[cfg(feature = "cron")]
    fn schedule(
        &self,
        sessions: &Arc<Sessions>,
        access: &Arc<Access>,
        tasks: &Arc<Tasks>,
        previous: Option<&Services>,
    ) -> cheliped_cron::Scheduler {
        let settings = &sessions.settings;
        let jobs = crate::jobs::Jobs {
            settings: settings.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            tasks: tasks.clone(),
            courier: self.courier.clone(),
            heartbeats: self.heartbeats.clone(),
        };
        let next = cheliped_cron::SchedulerSettings::new(Arc::new(jobs))
            // The ledger ends a run that keeps crashing, and knows one that gets on.
            .max_offers(u32::MAX)
            .config(settings.config.cron.clone())
            .time_zone(settings.config.session.time_zone.iana_name().unwrap_or("UTC"))
            .default_agent(settings.roster.first().as_str())
            .webhooks(settings.job_webhooks.clone());
        let Some(Services { scheduler, .. }) = previous else {
            return cheliped_cron::Scheduler::start(
                self.store.clone(),
                self.clock.clone(),
                self.bus.clone(),
                next,
            );
        };
        scheduler.reconfigure(next);
        scheduler.clone()
    }
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Services").field("settings", &self.settings).finish_non_exhaustive()
    }
}
