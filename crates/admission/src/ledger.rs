use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::{SessionKey, SessionState};
use cheliped_store::{Bus, StoreError};
use cheliped_types::{Lease, RunKey, Timestamp};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::time::timeout;

use crate::node::{Node, Read, StoreRetry};
use crate::{Attempt, Draft, Executor, LedgerConfig, LedgerError, Run, RunStore, Watch};

/// How many runs [`Ledger::unsettled`] yields at once.
const UNSETTLED_BATCH: usize = 256;

/// One node's handle on the ledger. Clones are cheap, and share the node.
///
/// Dropping the last clone [stops](Self::stop) the node. [`drain`](Self::drain) is gentler.
#[derive(Clone)]
pub struct Ledger {
    node: Arc<Node>,
    _running: Arc<StopOnDrop>,
}

struct StopOnDrop(Arc<Node>);

impl Ledger {
    /// Starts a node, which at once looks for the work that an earlier one left.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(
        store: Arc<dyn RunStore>,
        bus: Arc<dyn Bus>,
        executor: Arc<dyn Executor>,
        config: LedgerConfig,
    ) -> Self {
        let ledger = Self::new(store, bus, config.clone());
        ledger.configure(executor, config);
        ledger
    }

    /// Starts a node that executes nothing until it is [configured](Self::configure). Use this for
    /// an executor that needs the ledger itself, and [`stop`](Self::stop) the node when you are
    /// done.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(store: Arc<dyn RunStore>, bus: Arc<dyn Bus>, config: LedgerConfig) -> Self {
        let node = Node::start(store, bus, config);
        Self { _running: Arc::new(StopOnDrop(node.clone())), node }
    }

    /// Replaces the executor and the limits. Attempts that have begun end with the executor that
    /// they began with, and count against the new limits.
    pub fn configure(&self, executor: Arc<dyn Executor>, config: LedgerConfig) {
        self.node.configure(executor, config);
    }

    /// Stops the node at once, as a crash would, and lets go of its executor. Nothing that was
    /// acknowledged is lost: other nodes take its runs over when their leases run out.
    pub fn stop(&self) {
        self.node.stop();
    }

    /// Changes one session and its runs atomically, against its freshest state.
    ///
    /// `decide` runs again whenever another writer got there first, so it must have no other
    /// effect. If it fails, nothing is written. When this returns `Ok`, the change is durable.
    ///
    /// # Errors
    ///
    /// Fails with the error of `decide`, or with a [`LedgerError`] from the commit. If the future
    /// is dropped, or the store fails, the change may or may not have been made.
    pub async fn transact<T, E: From<LedgerError>>(
        &self,
        session: &SessionKey,
        decide: impl FnMut(&mut Draft) -> Result<T, E>,
    ) -> Result<T, E> {
        self.node.slot(session).transact(Read::Fresh, decide).await
    }

    /// The run under `key`, as it stands now.
    pub async fn run(&self, key: &RunKey) -> Result<Option<Run>, StoreError> {
        self.node.store.run(key).await
    }

    /// Waits for the run to end, on any node, and returns it; `None` if there is no such run.
    ///
    /// Cancel-safe: giving up does not touch the run.
    pub async fn wait(&self, key: &RunKey) -> Result<Option<Run>, StoreError> {
        let mut retry = StoreRetry::new(&self.node.config());
        loop {
            match self.node.store.run(key).await {
                Ok(Some(run)) if run.is_open() => return self.wait_in(&run.session, key).await,
                Ok(other) => return Ok(other),
                Err(error) => retry.wait_out(error).await?,
            }
        }
    }

    async fn wait_in(&self, session: &SessionKey, key: &RunKey) -> Result<Option<Run>, StoreError> {
        let slot = self.node.slot(session);
        loop {
            let mut ended = pin!(slot.ended.notified());
            ended.as_mut().enable();
            match self.node.store.run(key).await {
                Ok(run) if !run.as_ref().is_some_and(Run::is_open) => return Ok(run),
                Err(error @ StoreError::Damaged(_)) => return Err(error),
                Ok(_) | Err(_) => _ = timeout(self.node.config().poll, ended).await,
            }
        }
    }

    /// Waits until `condition` holds of `session`, whichever node changes it. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails only if the session is damaged. A store that is down is waited for.
    pub async fn wait_until(
        &self,
        session: &SessionKey,
        condition: impl Fn(&SessionState) -> bool,
    ) -> Result<(), StoreError> {
        let mut watch = self.watch(session);
        loop {
            let state = self.node.store.session(session).await;
            match state.map(|state| state.map(|state| state.value).unwrap_or_default()) {
                Ok(state) if condition(&state) => return Ok(()),
                Err(error @ StoreError::Damaged(_)) => return Err(error),
                Ok(_) | Err(_) => watch.changed().await,
            }
        }
    }

    /// Watches `session` and its runs for changes from now on.
    pub fn watch(&self, session: &SessionKey) -> Watch {
        Watch::new(self.node.slot(session))
    }

    /// The runs of `source` that have ended and wait to be [settled](RunStore::settle_run), in
    /// batches. A batch comes as soon as such a run ends on this node. One that is not settled, or
    /// that a dead node has left, comes again within three [polls](LedgerConfig::poll).
    pub fn unsettled(&self, source: &str) -> BoxStream<'static, Result<Vec<Run>, StoreError>> {
        let node = self.node.clone();
        let source = source.to_owned();
        let mut ended = node.unsettled.subscribe();
        ended.mark_changed();
        let start = (node, source, ended, None);
        let batches = stream::unfold(start, async |(node, source, mut ended, earlier_first)| {
            let _ = timeout(3 * node.config().poll, ended.changed()).await;
            let batch = node.store.unsettled_runs(&source, UNSETTLED_BATCH).await;
            let full = batch.as_ref().ok().filter(|batch| batch.len() == UNSETTLED_BATCH);
            let first = full.and_then(|batch| batch.first()).map(|run| run.key().clone());
            // More are waiting behind a full batch, unless it is the one that could not be settled.
            if first.is_some() && first != earlier_first {
                ended.mark_changed();
            }
            Some((batch, (node, source, ended, first)))
        });
        batches.boxed()
    }

    /// The attempt under `lease`, for a request that has reached another node than its holder, and
    /// the store's time. Only the holder renews the lease, is cancelled, and ends the run.
    pub async fn join(
        &self,
        session: &SessionKey,
        lease: &Lease,
    ) -> Result<(Attempt, Timestamp), LedgerError> {
        let slot = self.node.slot(session);
        let read = |draft: &mut Draft| {
            let run = draft.held(lease)?.clone();
            Ok::<_, LedgerError>((run, draft.session().state().clone(), draft.now()))
        };
        let (run, state, now) = slot.transact(Read::Fresh, read).await?;
        Ok((Attempt::new(slot, run, state), now))
    }

    /// Whether [`drain`](Self::drain) has begun.
    pub fn is_draining(&self) -> bool {
        self.node.draining.is_cancelled()
    }

    /// Refuses new runs, starts no queued ones, and gives running ones `grace` to end. Those
    /// that do not are stopped and left for the next node, at no cost in attempts.
    ///
    /// A second call with less grace hurries the first.
    pub async fn drain(&self, grace: Duration) {
        let node = &self.node;
        node.draining.cancel();
        node.tasks.close();
        if timeout(grace, node.tasks.wait()).await.is_err() {
            node.halting.cancel();
            // If the store is down as well, the leases are left to run out.
            let _ = timeout(3 * node.config().grace(), node.tasks.wait()).await;
        }
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("node", &self.node.id).finish_non_exhaustive()
    }
}
