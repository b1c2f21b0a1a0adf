//! What a gateway hands on to the one that replaces it in the same process.

use std::sync::{Arc, Weak};
use std::time::Duration;

use cheliped_admission::MemoryStore;
use cheliped_store::{Bus, Clock, MemoryBus, SystemClock};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Store;
use crate::core::Core;
use crate::events::{self, Hub};
use crate::metrics::Metrics;

pub(crate) struct Site {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) bus: Arc<dyn Bus>,
    pub(crate) is_clustered: bool,
    pub(crate) hub: Arc<Hub>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) closing: CancellationToken,
    pub(crate) connections: TaskTracker,
    /// Oldest first. All but the last only finish their turns.
    cores: Mutex<Vec<Weak<Core>>>,
}

impl Site {
    pub(crate) fn new(
        store: Option<Arc<dyn Store>>,
        clock: Option<Arc<dyn Clock>>,
        bus: Option<Arc<dyn Bus>>,
    ) -> Self {
        let clock = clock.unwrap_or_else(|| Arc::new(SystemClock));
        let (hub, closing) = (Arc::new(Hub::new(bus.clone())), CancellationToken::new());
        tokio::spawn(closing.clone().run_until_cancelled_owned(events::receive(hub.clone())));
        Self {
            store: store.unwrap_or_else(|| Arc::new(MemoryStore::new(clock.clone()))),
            is_clustered: bus.is_some(),
            bus: bus.unwrap_or_else(|| Arc::new(MemoryBus::default())),
            connections: TaskTracker::new(),
            cores: Mutex::default(),
            metrics: Arc::default(),
            clock,
            hub,
            closing,
        }
    }

    /// Makes `core` the one that takes requests. The one before it finishes its turns, and then stops.
    pub(crate) fn install(&self, core: &Arc<Core>) {
        let mut cores = self.cores.lock();
        cores.retain(|core| core.strong_count() > 0);
        if let Some(old) = cores.last().and_then(Weak::upgrade) {
            old.stopping.cancel();
            tokio::spawn(
                self.closing
                    .clone()
                    .run_until_cancelled_owned(async move { old.stop(Duration::MAX).await }),
            );
        }
        cores.push(Arc::downgrade(core));
    }

    pub(crate) fn cores(&self) -> Vec<Arc<Core>> {
        self.cores.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Core {
    /// The gateway that takes requests now, if that is another.
    pub(crate) fn successor(&self) -> Option<Arc<Self>> {
        let latest =
            self.stopping.is_cancelled().then(|| self.site.cores.lock().last()?.upgrade())?;
        latest.filter(|latest| !std::ptr::eq(Arc::as_ptr(latest), self))
    }

    pub(crate) fn latest(self: &Arc<Self>) -> Arc<Self> {
        self.successor().unwrap_or_else(|| self.clone())
    }

    /// Takes on nothing new, gives running turns `patience` to end, and stops its own work.
    pub(crate) async fn stop(&self, patience: Duration) {
        self.stopping.cancel();
        // One poll keeps further jobs from starting.
        #[cfg(feature = "cron")]
        futures::FutureExt::now_or_never(self.scheduler.drain());
        self.ledger.drain(patience).await;
        #[cfg(feature = "cron")]
        self.scheduler.shutdown(patience.min(Duration::from_secs(1))).await;
        self.courier.shutdown(patience.min(Duration::from_secs(5))).await;
        self.meter.save().await;
        self.worker.stop().await;
        self.owners.close();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.owners.wait()).await;
        self.stopped.cancel();
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.closing.cancel();
        self.hub.close();
    }
}
