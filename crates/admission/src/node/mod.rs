//! The I/O around the rules: one task for each busy session, and two that find work for them.

mod clocks;
mod driver;
mod fair;
mod lanes;
mod load;
mod recent;
mod retry;
mod slot;
mod supervise;
mod tail;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use cheliped_sessions::SessionKey;
use cheliped_store::{Bus, Jump, Reading, StoreError, Version};
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::lanes::Lanes;
use self::load::Load;
use self::recent::Recent;
pub(crate) use self::retry::StoreRetry;
use self::slot::Idle;
pub(crate) use self::slot::{Read, Slot};
use crate::{Executor, LedgerConfig, RunQuery, RunStore};

const TOPIC: &str = "ledger";
const PRUNE_EVERY: Duration = Duration::from_mins(10);
/// Small enough that pruning never keeps a turn's commit waiting for long.
const PRUNE_BATCH: usize = 500;

pub(crate) struct Node {
    /// Drawn afresh at each start, so that a restarted node never takes old leases for its own.
    pub(crate) id: i64,
    pub(crate) store: Arc<dyn RunStore>,
    config: RwLock<Arc<LedgerConfig>>,
    bus: Arc<dyn Bus>,
    /// `None` until the node has been given one, and again once it has stopped.
    executor: watch::Sender<Option<Arc<dyn Executor>>>,
    /// Changes whenever a run that has to be settled ends on this node.
    pub(crate) unsettled: watch::Sender<()>,
    runtime: Handle,
    lanes: Lanes,
    slots: Mutex<HashMap<SessionKey, Weak<Slot>>>,
    idle: Mutex<Recent<Idle>>,
    load: Arc<Load>,
    pub(crate) tasks: TaskTracker,
    /// Once cancelled, nothing new is admitted or claimed.
    pub(crate) draining: CancellationToken,
    /// Once cancelled, executors are told to stop.
    pub(crate) halting: CancellationToken,
    /// Once cancelled, tasks end where they are.
    pub(crate) dropped: CancellationToken,
}

/// Tells the other nodes that what they remember of a session is out of date.
#[derive(Serialize, Deserialize)]
struct Changed {
    node: i64,
    session: SessionKey,
}

impl Node {
    pub(crate) fn start(
        store: Arc<dyn RunStore>,
        bus: Arc<dyn Bus>,
        config: LedgerConfig,
    ) -> Arc<Self> {
        let lanes = Lanes::default();
        lanes.set_limits(config.lanes.clone());
        let changes = bus.subscribe(TOPIC);
        let node = Arc::new(Self {
            id: Version::fresh().into(),
            lanes,
            config: RwLock::new(Arc::new(config)),
            store,
            bus,
            executor: watch::Sender::new(None),
            unsettled: watch::Sender::new(()),
            runtime: Handle::current(),
            slots: Mutex::default(),
            idle: Mutex::new(Recent::new()),
            load: Arc::default(),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            halting: CancellationToken::new(),
            dropped: CancellationToken::new(),
        });
        node.spawn(node.draining.clone().run_until_cancelled_owned(node.clone().sweep()));
        // Not tracked: a draining node still has to hear of aborts.
        tokio::spawn(node.dropped.clone().run_until_cancelled_owned(node.clone().listen(changes)));
        node
    }

    pub(crate) fn config(&self) -> Arc<LedgerConfig> {
        self.config.read().clone()
    }

    pub(crate) fn configure(&self, executor: Arc<dyn Executor>, config: LedgerConfig) {
        *self.config.write() = Arc::new(config);
        self.executor.send_replace(Some(executor));
        // Last, so that a run that gets a new permit also gets the new executor.
        self.lanes.set_limits(self.config().lanes.clone());
    }

    pub(crate) fn stop(&self) {
        self.dropped.cancel();
        self.executor.send_replace(None);
    }

    fn executor(&self) -> Option<Arc<dyn Executor>> {
        self.executor.borrow().clone()
    }

    async fn await_executor(&self) -> Option<Arc<dyn Executor>> {
        self.executor.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) {
        // Boxed, or the block below would have room for it twice.
        let dropped = self.dropped.clone();
        let task = Box::pin(task);
        let task = async move {
            tokio::select! {
                biased;
                () = dropped.cancelled() => {}
                _ = task => {}
            }
        };
        self.tasks.spawn_on(task, &self.runtime);
    }

    /// The one slot for `key`, which lives for as long as somebody holds it.
    pub(crate) fn slot(self: &Arc<Self>, key: &SessionKey) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        slots.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::new(Slot::new(self.clone(), key.clone()));
            slots.insert(key.clone(), Arc::downgrade(&slot));
            slot
        })
    }

    fn announce(&self, session: &SessionKey) {
        if let Ok(payload) =
            serde_json::to_vec(&Changed { node: self.id, session: session.clone() })
        {
            self.bus.publish(TOPIC, payload.into());
        }
    }

    async fn listen(self: Arc<Self>, mut changes: BoxStream<'static, Bytes>) {
        while let Some(payload) = changes.next().await {
            let Ok(Changed { node, session }) = serde_json::from_slice(&payload) else { continue };
            if node == self.id {
                continue;
            }
            self.idle.lock().take(&session);
            let slot = self.slots.lock().get(&session).and_then(Weak::upgrade);
            if let Some(slot) = slot {
                slot.refresh();
            }
        }
    }

    /// Recovery is nothing special: a run that is due gets a driver, whoever admitted it.
    async fn sweep(self: Arc<Self>) {
        self.await_executor().await;
        let mut prune_at = Instant::now() + self.config().poll;
        let mut reading: Option<Reading> = None;
        loop {
            let now = self.config().clock.now();
            // The clock may also have gone back while no node ran.
            let is_back = reading.is_none_or(|reading| reading.jump(now) == Some(Jump::Back));
            reading = Some(Reading::new(now));
            if is_back && let Err(error) = self.follow_clock().await {
                tracing::warn!(%error, "cannot look for runs that the clock has put off");
                reading = None;
            }
            match self.store.due_sessions(self.config().max_busy_sessions).await {
                Ok(due) => due.iter().for_each(|key| self.slot(key).adopt()),
                Err(error) => tracing::warn!(%error, "cannot look for due runs"),
            }
            if prune_at <= Instant::now() {
                prune_at = Instant::now() + PRUNE_EVERY;
                if let Err(error) = self.prune().await {
                    tracing::warn!(%error, "cannot prune ended runs");
                }
            }
            self.idle.lock().age();
            sleep(self.config().poll).await;
        }
    }

    /// Gives a driver to each run whose wait was set before the clock went back, which mends it.
    async fn follow_clock(self: &Arc<Self>) -> Result<(), StoreError> {
        let runs = self.store.list_runs(RunQuery::open(usize::MAX)).await?;
        let now = self.config().clock.now();
        for run in runs.iter().filter(|run| run.due_at.is_some() && run.setback(now).is_some()) {
            self.slot(&run.session).adopt();
        }
        Ok(())
    }

    async fn prune(&self) -> Result<(), StoreError> {
        while self.store.prune_runs(self.config().retention, PRUNE_BATCH).await? == PRUNE_BATCH {}
        Ok(())
    }
}
