use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::SessionKey;
use cheliped_store::{Bus, StoreError};
use cheliped_types::{Lease, RunKey, Timestamp};
use tokio::time::timeout;

use crate::node::{Lanes, Node, Patience, Read};
use crate::{Attempt, Draft, Executor, LedgerConfig, LedgerError, Run, RunStore};

/// One node's handle on the ledger.
///
/// Dropping it stops the node at once, as a crash would: nothing that was acknowledged is lost,
/// and other nodes take its runs over when their leases run out. [`drain`](Self::drain) is gentler.
pub struct Ledger {
    node: Arc<Node>,
}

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
        let lanes = Lanes::new(config.lanes.clone());
        Self { node: Node::start(store, bus, executor, config, lanes) }
    }

    /// Starts a node to take this one's place. Until this one has drained, its runs count against
    /// the other's lanes, unless their limits differ.
    #[must_use]
    pub fn successor(&self, executor: Arc<dyn Executor>, config: LedgerConfig) -> Self {
        Self { node: self.node.successor(executor, config) }
    }

    /// Changes one session and its runs atomically, against its freshest state.
    ///
    /// `decide` runs again whenever another writer got there first, so it must have no other
    /// effect. If it fails, nothing is written. When this returns `Ok`, the change is durable.
    ///
    /// If the future is dropped, or the store fails, the change may or may not have been made.
    pub async fn transact<T, E: From<LedgerError>>(
        &self,
        session: &SessionKey,
        decide: impl FnMut(&mut Draft) -> Result<T, E>,
    ) -> Result<T, E> {
        self.node.slot(session).transact(Read::Fresh, decide).await
    }

    /// Waits for the run to end, on any node, and returns it; `None` if there is no such run.
    ///
    /// Cancel-safe: giving up does not touch the run.
    pub async fn wait(&self, key: &RunKey) -> Result<Option<Run>, StoreError> {
        let mut patience = Patience::new(&self.node.config);
        loop {
            match self.node.store.run(key).await {
                Ok(Some(run)) if run.is_open() => return self.wait_in(&run.session, key).await,
                Ok(other) => return Ok(other),
                Err(error) => patience.wait_out(error).await?,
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
                Ok(_) | Err(_) => _ = timeout(self.node.config.poll, ended).await,
            }
        }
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

    /// Refuses new runs, starts no queued ones, and gives running ones `patience` to end. Those
    /// that do not are stopped and left for the next node, at no cost in attempts.
    ///
    /// A second call with less patience hurries the first.
    pub async fn drain(&self, patience: Duration) {
        let node = &self.node;
        node.draining.cancel();
        node.tasks.close();
        if timeout(patience, node.tasks.wait()).await.is_err() {
            node.halting.cancel();
            // If the store is down as well, the leases are left to run out.
            let _ = timeout(3 * node.config.grace(), node.tasks.wait()).await;
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.node.dropped.cancel();
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("node", &self.node.id).finish_non_exhaustive()
    }
}
