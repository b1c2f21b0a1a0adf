use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Delivery, Outbox};
use cheliped_sessions::{SessionKey, SessionState, SessionStore, SessionWrite};
use cheliped_store::{StoreError, Versioned, WriteError};
use cheliped_types::{RunKey, Timestamp};

use crate::Run;

/// Where runs are kept, together with sessions and the outbox so that one transaction spans them.
///
/// A session's version also covers its runs: they change only in a [`Commit`] that changes it.
#[async_trait]
pub trait RunStore: SessionStore + Outbox {
    /// The session's state and its open runs, as of one instant.
    async fn snapshot(&self, key: &SessionKey) -> Result<Snapshot, StoreError>;

    /// Applies all of `commit` durably, or none of it.
    ///
    /// The commit fails as [`Taken`](WriteError::Taken) if a new run's key exists, in any session.
    async fn commit(&self, commit: Commit) -> Result<(), WriteError>;

    /// The run under `key`, open or ended.
    async fn run(&self, key: &RunKey) -> Result<Option<Run>, StoreError>;

    /// The runs that `query` asks for. Ended ones come by falling time of ending, with ties in any
    /// fixed order. Open ones come in any order.
    async fn list_runs(&self, query: RunQuery) -> Result<Vec<Run>, StoreError>;

    /// The sessions of the runs whose `due_at` has come by the store's clock, earliest first.
    async fn due_sessions(&self, limit: usize) -> Result<Vec<SessionKey>, StoreError>;

    /// The unsettled runs of `source`, in the order in which they ended.
    async fn unsettled_runs(&self, source: &str, limit: usize) -> Result<Vec<Run>, StoreError>;

    /// Clears the `unsettled` mark of the run under `key`, if there is one.
    async fn settle_run(&self, key: &RunKey) -> Result<(), StoreError>;

    /// Deletes up to `limit` runs that ended more than `age` ago and are not unsettled, and says
    /// how many there were.
    async fn prune_runs(&self, age: Duration, limit: usize) -> Result<usize, StoreError>;

    /// Removes from the store's files all that has been deleted or replaced through any port, and
    /// gives the room back to the disk. The gateway calls this after it has erased a session, and
    /// before that if the store is [full](StoreError::Full). It may take long, and hold up writes.
    ///
    /// The default does nothing. That suits a store that keeps no deleted data, and a database
    /// server that does its own vacuuming.
    async fn purge(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

/// Which runs to list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RunQuery {
    /// True to list open runs, and false to list ended ones.
    pub open: bool,
    /// If set, only the runs of this session are listed.
    pub session: Option<SessionKey>,
    /// If set, the list of ended runs continues after the run with this time of ending and key.
    pub after: Option<(Timestamp, RunKey)>,
    /// The most runs to list.
    pub limit: usize,
}

impl RunQuery {
    /// Up to `limit` runs that have not ended.
    pub fn open(limit: usize) -> Self {
        Self { open: true, session: None, after: None, limit }
    }

    /// The `limit` runs that ended last.
    pub fn ended(limit: usize) -> Self {
        Self { open: false, ..Self::open(limit) }
    }
}

/// A session and its open runs, as of one instant.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// When the snapshot was taken, by the store's clock. Leases are measured on it, since all
    /// nodes share it.
    pub now: Timestamp,
    /// The session's state.
    pub session: Option<Versioned<SessionState>>,
    /// The session's open runs, by rising `order`.
    pub runs: Vec<Run>,
}

impl Snapshot {
    /// A snapshot of `session` and its open `runs`, which may come in any order.
    pub fn new(
        now: Timestamp,
        session: Option<Versioned<SessionState>>,
        mut runs: Vec<Run>,
    ) -> Self {
        runs.sort_by_key(|run| run.order);
        Self { now, session, runs }
    }
}

/// One transaction on one session.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The change to the session, with the condition for the whole transaction.
    pub session: SessionWrite,
    /// Runs to add.
    pub new_runs: Vec<Run>,
    /// Runs to replace, which may have ended.
    pub changed_runs: Vec<Run>,
    /// Deliveries to [enqueue](Outbox::enqueue).
    pub deliveries: Vec<Delivery>,
}

impl Commit {
    /// A transaction that so far changes only the session.
    pub fn new(session: SessionWrite) -> Self {
        Self { session, new_runs: Vec::new(), changed_runs: Vec::new(), deliveries: Vec::new() }
    }
}

/// Every port that a gateway needs of its store. Any type that implements them all is a `Store`.
pub trait Store: RunStore + cheliped_store::Records + cheliped_store::Blobs {}

impl<S: RunStore + cheliped_store::Records + cheliped_store::Blobs> Store for S {}
