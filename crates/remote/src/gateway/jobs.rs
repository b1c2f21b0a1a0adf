//! What the nodes share about jobs: records for what must not be lost, and the bus for the rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_sessions::SessionKey;
use cheliped_store::{Bus, Records, StoreError, Table};
use cheliped_types::{Lease, RunKey, Token, TurnEvent, TurnOutcome};
use cheliped_worker::Turn;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::wire::{Signal, line};

/// Every node passes what it hears on this topic on to its workers.
const SIGNALS: &str = "workers";
/// How long a job's record, and with it the job's token, outlives its last change.
const JOB_LIFE: Duration = Duration::from_hours(2);
const REMEMBERED_FOR: Duration = Duration::from_mins(1);
const HOME_LIFE: Duration = Duration::from_hours(90 * 24);

/// One attempt at a run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Job {
    pub(super) lease: Lease,
    pub(super) turn: Turn,
    pub(super) secret: Token,
    /// The name of the worker that has taken the job.
    pub(super) worker: Option<String>,
    /// How often the record has been written only to keep it from expiring.
    #[serde(default)]
    pub(super) renewals: u64,
    pub(super) end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum End {
    Outcome(Box<TurnOutcome>),
    GivenUp,
}

/// A message for the node that holds a job's lease.
#[derive(Serialize, Deserialize)]
pub(super) enum JobEvent {
    Taken,
    Events(Vec<TurnEvent>),
    Ended,
}

pub(super) struct Jobs {
    /// Each job, by its id.
    pub(super) records: Table<Job>,
    /// How many statuses each job's worker has sent. Apart from the job, which holds a whole turn.
    pub(super) statuses: Table<u64>,
    /// The worker that last had each session.
    pub(super) homes: Table<String>,
    /// The jobs that workers have lately claimed through this node.
    claimed: Mutex<HashMap<String, (Arc<Job>, Instant)>>,
    bus: Arc<dyn Bus>,
}

impl Jobs {
    pub(super) fn new(records: Arc<dyn Records>, bus: Arc<dyn Bus>) -> Self {
        Self {
            records: Table::new(records.clone(), "worker-jobs").expiring(JOB_LIFE),
            statuses: Table::new(records.clone(), "worker-statuses").expiring(JOB_LIFE),
            homes: Table::new(records, "worker-homes").expiring(HOME_LIFE),
            claimed: Mutex::default(),
            bus,
        }
    }

    pub(super) fn remember(&self, id: &str, job: Job) {
        let mut claimed = self.claimed.lock();
        // A job that ends through another node is never forgotten here.
        if claimed.len() == claimed.capacity() {
            claimed.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
        }
        claimed.insert(id.into(), (job.into(), Instant::now()));
    }

    pub(super) fn forget(&self, id: &str) {
        self.claimed.lock().remove(id);
    }

    /// The job `id`, perhaps as it was claimed. Its lease, its turn and its secret never change.
    pub(super) async fn recall(&self, id: &str) -> Result<Option<Arc<Job>>, StoreError> {
        let claimed = self.claimed.lock().get(id).cloned();
        match claimed.filter(|(_, at)| at.elapsed() < REMEMBERED_FOR) {
            Some((job, _)) => Ok(Some(job)),
            None => Ok(self.records.get(id).await?.map(Arc::new)),
        }
    }

    /// Sends `signal` to the workers of all nodes.
    pub(super) fn signal(&self, signal: &Signal) {
        self.bus.publish(SIGNALS, line(signal));
    }

    pub(super) fn signals(&self) -> BoxStream<'static, Bytes> {
        self.bus.subscribe(SIGNALS)
    }

    /// Sends `event` to the node that holds the lease of the job `id`.
    pub(super) fn publish(&self, id: &str, event: &JobEvent) {
        self.bus.publish(&topic(id), line(event));
    }

    pub(super) fn events(&self, id: &str) -> BoxStream<'static, Bytes> {
        self.bus.subscribe(&topic(id))
    }

    /// Changes the job `id`, unless it has been erased.
    pub(super) async fn change(
        &self,
        id: &str,
        change: &(dyn Fn(&mut Job) + Sync),
    ) -> Result<(), StoreError> {
        self.records.update(id, |stored| stored.iter_mut().for_each(change)).await
    }

    pub(super) async fn erase(
        &self,
        is_erased_run: impl Fn(&RunKey) -> bool,
        sessions: &[SessionKey],
    ) -> Result<(), StoreError> {
        for (id, _) in self.records.find(move |job| is_erased_run(&job.lease.run)).await? {
            self.forget(&id);
            self.statuses.remove(&id).await?;
            self.records.remove(&id).await?;
        }
        for session in sessions {
            self.homes.remove(session.as_str()).await?;
        }
        Ok(())
    }
}

fn topic(id: &str) -> String {
    format!("job:{id}")
}
