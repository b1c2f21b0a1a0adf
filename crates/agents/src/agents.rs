//! Starting, reloading and stopping.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Ledger, Store};
use cheliped_budget::Meter;
use cheliped_delivery::Courier;
use cheliped_heartbeat::Heartbeats;
use cheliped_remote::Workers;
use cheliped_store::{Bus, Clock};
use tokio::sync::{Mutex, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::background;
use crate::error::StartError;
use crate::events::Observer;
use crate::outbound::Sending;
use crate::services::{Engines, Services};
use crate::settings::{Settings, Setup};

/// One node's running agents. The node executes the runs in its store, follows the schedules and
/// sends what is in the outbox.
///
/// Dropping it stops all that at once, as a crash would. [`shutdown`](Self::shutdown) is gentler.
pub struct Agents {
    engines: Engines,
    current: watch::Sender<Arc<Services>>,
    /// Held by a reload, so that a shutdown never misses the plugins that it starts.
    reloading: Mutex<()>,
    /// For each configuration, the task that stops its plugins' services once nothing uses it.
    retirements: TaskTracker,
    background: TaskTracker,
    drained: CancellationToken,
    plugins_stopped: CancellationToken,
    dropped: CancellationToken,
}

impl Agents {
    /// Starts on the current tokio runtime, and at once takes up whatever `store` holds from
    /// before. Nodes that share a store share `bus` too.
    ///
    /// # Errors
    ///
    /// Fails if a setting is wrong, or a workspace cannot be created. Nothing has started then.
    pub async fn start(
        mut setup: Setup,
        store: Arc<dyn Store>,
        bus: Arc<dyn Bus>,
        clock: Arc<dyn Clock>,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, StartError> {
        setup.worker.share_cooldowns(store.clone(), clock.clone());
        let settings = Arc::new(Settings::new(setup, None).await?);
        settings.worker.start().await;

        let sending = Sending { settings: settings.clone(), observer: observer.clone() };
        let courier = Courier::builder(store.clone())
            .blobs(store.clone())
            .records(store.clone())
            .clock(clock.clone())
            .accounts(settings.accounts.clone())
            .hooks(sending);
        let ledger =
            Ledger::new(store.clone(), bus.clone(), settings.config.resolved_ledger(clock.clone()));
        let (notices, queued_notices) = mpsc::unbounded_channel();
        let engines = Engines {
            courier: courier.start(),
            heartbeats: Heartbeats::start(store.clone(), clock.clone()),
            workers: Workers::new(ledger.clone(), store.clone(), store.clone(), bus.clone()),
            meter: Arc::new(Meter::new(settings.budget.clone(), store.clone(), clock.clone())),
            decided: Arc::default(),
            #[cfg(feature = "cron")]
            bus,
            store,
            clock,
            observer,
            ledger,
            notices,
        };
        let agents = Self {
            current: watch::Sender::new(Arc::new(engines.install(settings.clone(), None))),
            reloading: Mutex::default(),
            retirements: TaskTracker::new(),
            background: TaskTracker::new(),
            drained: CancellationToken::new(),
            plugins_stopped: CancellationToken::new(),
            dropped: CancellationToken::new(),
            engines,
        };
        agents.retire_when_unused(&settings);
        let background = background::run(
            agents.current.subscribe(),
            queued_notices,
            agents.plugins_stopped.clone(),
        );
        agents.background.spawn(agents.dropped.clone().run_until_cancelled_owned(background));
        Ok(agents)
    }

    /// The services of the configuration that is in force.
    pub fn services(&self) -> Arc<Services> {
        self.current.borrow().clone()
    }

    /// Puts `setup` in force. Turns, jobs and beats that have begun end as they began, and the
    /// earlier plugins' services stop after the last of them.
    ///
    /// # Errors
    ///
    /// Fails as [`start`](Self::start) does, or after a shutdown. Nothing has changed then.
    pub async fn reload(&self, mut setup: Setup) -> Result<Arc<Services>, StartError> {
        let _one_at_a_time = self.reloading.lock().await;
        if self.engines.ledger.is_draining() {
            return Err(StartError::ShutDown);
        }
        let previous = self.services();
        setup.worker.share_cooldowns(self.engines.store.clone(), self.engines.clock.clone());
        let settings = Arc::new(Settings::new(setup, Some(&previous.settings)).await?);
        self.retire_when_unused(&settings);
        settings.worker.succeed(&previous.settings.worker);
        settings.worker.start().await;
        let services = Arc::new(self.engines.install(settings, Some(&previous)));
        self.current.send_replace(services.clone());
        Ok(services)
    }

    fn retire_when_unused(&self, settings: &Settings) {
        let worker = settings.worker.clone();
        let unused = settings.unused.clone();
        let drained = self.drained.clone();
        let dropped = self.dropped.clone();
        self.retirements.spawn(async move {
            tokio::select! {
                biased;
                () = dropped.cancelled() => {}
                () = unused.cancelled() => worker.stop().await,
                () = drained.cancelled() => worker.stop().await,
            }
        });
    }

    /// Refuses new runs, gives running ones `grace` to end, and stops. Runs that have not ended by
    /// then continue at the next start.
    ///
    /// A second call with less grace hurries the first.
    pub async fn shutdown(&self, grace: Duration) {
        let Engines { ledger, courier, heartbeats, workers, meter, .. } = &self.engines;
        #[cfg(feature = "cron")]
        let scheduler = self.services().scheduler.clone();
        #[cfg(feature = "cron")]
        scheduler.close();
        heartbeats.close();
        ledger.drain(grace).await;
        #[cfg(feature = "cron")]
        scheduler.shutdown(grace.min(Duration::from_secs(1))).await;
        courier.shutdown(grace.min(Duration::from_secs(5))).await;
        meter.save().await;
        workers.close();
        let _after_any_reload = self.reloading.lock().await;
        self.drained.cancel();
        self.retirements.close();
        self.retirements.wait().await;
        self.plugins_stopped.cancel();
        self.background.close();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.background.wait()).await;
    }
}

impl Drop for Agents {
    fn drop(&mut self) {
        self.dropped.cancel();
        self.engines.workers.close();
        // The executor holds the ledger too, so that would not stop by itself.
        self.engines.ledger.stop();
    }
}

impl fmt::Debug for Agents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agents").field("ledger", &self.engines.ledger).finish_non_exhaustive()
    }
}
