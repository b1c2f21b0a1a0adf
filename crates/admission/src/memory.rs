use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{Delivery, DeliveryState, MemoryOutbox, Outbox};
use cheliped_sessions::{
    MemorySessions, SessionKey, SessionPage, SessionQuery, SessionState, SessionStore,
    SessionWrite, TranscriptEntry,
};
use cheliped_store::{
    Blobs, Clock, MemoryBlobs, MemoryRecords, RecordQuery, RecordWrite, Records, StoreError,
    SystemClock, Unique, Version, Versioned, WriteError,
};
use cheliped_types::{Route, RunKey};
use tokio::sync::Mutex;

use crate::{Commit, Run, RunQuery, RunStore, Snapshot};

/// Every store port in memory, for tests and for applications that need to keep nothing.
#[derive(Debug)]
pub struct MemoryStore {
    clock: Arc<dyn Clock>,
    /// Held across a commit or a snapshot, which makes it atomic.
    runs: Mutex<Runs>,
    sessions: MemorySessions,
    outbox: MemoryOutbox,
    records: MemoryRecords,
    blobs: MemoryBlobs,
}

#[derive(Debug, Default)]
struct Runs {
    open: BTreeMap<RunKey, Run>,
    ended: BTreeMap<RunKey, Run>,
}

impl Runs {
    fn get(&self, key: &RunKey) -> Option<&Run> {
        self.open.get(key).or_else(|| self.ended.get(key))
    }
}

impl MemoryStore {
    /// An empty store that tells the time by `clock`.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            runs: Mutex::default(),
            sessions: MemorySessions::default(),
            outbox: MemoryOutbox::new(clock.clone()),
            records: MemoryRecords::new(clock.clone()),
            blobs: MemoryBlobs::new(clock.clone()),
            clock,
        }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(Arc::new(SystemClock))
    }
}

#[async_trait]
impl RunStore for MemoryStore {
    async fn snapshot(&self, key: &SessionKey) -> Result<Snapshot, StoreError> {
        let runs = self.runs.lock().await;
        let open = runs.open.values().filter(|run| run.session == *key).cloned().collect();
        Ok(Snapshot::new(self.clock.now(), self.sessions.session(key).await?, open))
    }

    async fn commit(&self, commit: Commit) -> Result<(), WriteError> {
        let mut runs = self.runs.lock().await;
        if commit.new_runs.iter().any(|run| runs.get(run.key()).is_some()) {
            return Err(WriteError::Taken(Unique::RunKey));
        }
        self.sessions.write_session(commit.session).await?;
        for run in commit.new_runs.into_iter().chain(commit.changed_runs) {
            runs.open.remove(run.key());
            let table = if run.is_open() { &mut runs.open } else { &mut runs.ended };
            table.insert(run.key().clone(), run);
        }
        Ok(self.outbox.enqueue(commit.deliveries).await?)
    }

    async fn run(&self, key: &RunKey) -> Result<Option<Run>, StoreError> {
        Ok(self.runs.lock().await.get(key).cloned())
    }

    async fn list_runs(&self, query: RunQuery) -> Result<Vec<Run>, StoreError> {
        let runs = self.runs.lock().await;
        let position = |run: &Run| run.ending().map(|ending| (ending.at, run.key().clone()));
        let mut found: Vec<_> = (if query.open { &runs.open } else { &runs.ended })
            .values()
            .filter(|run| query.session.as_ref().is_none_or(|key| *key == run.session))
            .filter(|run| query.after.is_none() || position(run) < query.after)
            .collect();
        found.sort_by_cached_key(|run| position(run));
        Ok(found.into_iter().rev().take(query.limit).cloned().collect())
    }

    async fn due_sessions(&self, limit: usize) -> Result<Vec<SessionKey>, StoreError> {
        let runs = self.runs.lock().await;
        let now = self.clock.now();
        let mut due: Vec<_> =
            runs.open.values().filter(|run| run.due_at.is_some_and(|at| at <= now)).collect();
        due.sort_by_key(|run| run.due_at);
        Ok(due.into_iter().take(limit).map(|run| run.session.clone()).collect())
    }

    async fn unsettled_runs(&self, source: &str, limit: usize) -> Result<Vec<Run>, StoreError> {
        let runs = self.runs.lock().await;
        let mut found: Vec<_> = runs
            .ended
            .values()
            .filter(|run| run.unsettled && run.key().source() == source)
            .collect();
        found.sort_by_key(|run| run.ending().map(|ending| ending.at));
        Ok(found.into_iter().take(limit).cloned().collect())
    }

    async fn settle_run(&self, key: &RunKey) -> Result<(), StoreError> {
        if let Some(run) = self.runs.lock().await.ended.get_mut(key) {
            run.unsettled = false;
        }
        Ok(())
    }

    async fn prune_runs(&self, age: Duration, limit: usize) -> Result<usize, StoreError> {
        let mut runs = self.runs.lock().await;
        let cutoff = self.clock.now() - age;
        let is_old =
            |run: &Run| !run.unsettled && run.ending().is_some_and(|ending| ending.at < cutoff);
        Ok(runs.ended.extract_if(.., |_, run| is_old(run)).take(limit).count())
    }
}

#[async_trait]
impl SessionStore for MemoryStore {
    async fn session(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Versioned<SessionState>>, StoreError> {
        self.sessions.session(key).await
    }

    async fn write_session(&self, write: SessionWrite) -> Result<(), WriteError> {
        self.commit(Commit::new(write)).await
    }

    async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, StoreError> {
        self.sessions.list_sessions(query).await
    }

    async fn transcript(
        &self,
        key: &SessionKey,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError> {
        self.sessions.transcript(key, range).await
    }
}

#[async_trait]
impl Outbox for MemoryStore {
    async fn enqueue(&self, deliveries: Vec<Delivery>) -> Result<(), StoreError> {
        self.outbox.enqueue(deliveries).await
    }

    async fn delivery(&self, key: &str) -> Result<Option<Versioned<Delivery>>, StoreError> {
        self.outbox.delivery(key).await
    }

    async fn due_deliveries(&self, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        self.outbox.due_deliveries(limit).await
    }

    async fn has_open_delivery(&self, route: &Route) -> Result<bool, StoreError> {
        self.outbox.has_open_delivery(route).await
    }

    async fn list_deliveries(
        &self,
        state: DeliveryState,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        self.outbox.list_deliveries(state, limit).await
    }

    async fn update_delivery(
        &self,
        expected: Version,
        next: Versioned<Delivery>,
    ) -> Result<(), WriteError> {
        self.outbox.update_delivery(expected, next).await
    }

    async fn prune_deliveries(
        &self,
        state: DeliveryState,
        age: Duration,
    ) -> Result<(), StoreError> {
        self.outbox.prune_deliveries(state, age).await
    }
}

#[async_trait]
impl Records for MemoryStore {
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError> {
        self.records.record(namespace, key).await
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        self.records.list_records(query).await
    }

    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        self.records.write_records(writes).await
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        self.records.prune_records().await
    }
}

#[async_trait]
impl Blobs for MemoryStore {
    async fn put_blob(
        &self,
        key: &str,
        bytes: Bytes,
        ttl: Option<Duration>,
    ) -> Result<(), StoreError> {
        self.blobs.put_blob(key, bytes, ttl).await
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        self.blobs.blob(key).await
    }

    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError> {
        self.blobs.delete_blobs(keys).await
    }

    async fn prune_blobs(&self) -> Result<(), StoreError> {
        self.blobs.prune_blobs().await
    }
}
