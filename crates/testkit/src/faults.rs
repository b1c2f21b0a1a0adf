use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Commit, Run, RunQuery, RunStore, Snapshot};
use cheliped_delivery::{Delivery, DeliveryState, Outbox};
use cheliped_sessions::{
    SessionKey, SessionPage, SessionQuery, SessionState, SessionStore, SessionWrite,
    TranscriptEntry,
};
use cheliped_store::{
    Blobs, RecordQuery, RecordWrite, Records, StoreError, Version, Versioned, WriteError,
};
use cheliped_types::RunKey;
use tokio::time::sleep;

/// A store whose calls go wrong as a function says.
pub struct FaultyStore<S: ?Sized> {
    inner: Arc<S>,
    plan: Box<dyn Fn(Access<'_>) -> Fault + Send + Sync>,
}

/// What a call of a [`FaultyStore`] is about to do.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Access<'a> {
    /// Read.
    Read,
    /// Commit to the ledger.
    Commit(&'a Commit),
    /// Write anything else.
    Write,
}

/// What happens to one call of a [`FaultyStore`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing.
    None,
    /// The call fails, and has no effect.
    Fail,
    /// The call fails because the store is full, and has no effect.
    Full,
    /// The call takes effect, and then reports a failure.
    FailAfter,
    /// The call reaches the store late.
    Delay(Duration),
    /// The call takes effect at once, and its answer comes late.
    DelayAfter(Duration),
}

impl<S: ?Sized> FaultyStore<S> {
    /// Wraps `inner`, and asks `plan` before each call.
    pub fn new(inner: Arc<S>, plan: impl Fn(Access<'_>) -> Fault + Send + Sync + 'static) -> Self {
        Self { inner, plan: Box::new(plan) }
    }
}

async fn suffer<T, E: From<StoreError>>(
    fault: Fault,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let failure = || Err(StoreError::Unavailable("an injected fault".into()).into());
    match fault {
        Fault::None => call.await,
        Fault::Fail => failure(),
        Fault::Full => Err(StoreError::Full.into()),
        Fault::FailAfter => {
            let _ = call.await;
            failure()
        }
        Fault::Delay(time) => {
            sleep(time).await;
            call.await
        }
        Fault::DelayAfter(time) => {
            let result = call.await;
            sleep(time).await;
            result
        }
    }
}

macro_rules! forward {
    ($($port:ident { $(fn $name:ident($($arg:ident: $ty:ty),*) -> $result:ty, $access:expr;)* })*) => {$(
        #[async_trait]
        #[deny(clippy::missing_trait_methods)]
        impl<S: $port + ?Sized> $port for FaultyStore<S> {
            $(async fn $name(&self, $($arg: $ty),*) -> $result {
                let fault = (self.plan)($access);
                suffer(fault, self.inner.$name($($arg),*)).await
            })*
        }
    )*};
}

forward! {
    RunStore {
        fn snapshot(key: &SessionKey) -> Result<Snapshot, StoreError>, Access::Read;
        fn commit(commit: Commit) -> Result<(), WriteError>, Access::Commit(&commit);
        fn run(key: &RunKey) -> Result<Option<Run>, StoreError>, Access::Read;
        fn list_runs(query: RunQuery) -> Result<Vec<Run>, StoreError>, Access::Read;
        fn due_sessions(limit: usize) -> Result<Vec<SessionKey>, StoreError>, Access::Read;
        fn unsettled_runs(source: &str, limit: usize) -> Result<Vec<Run>, StoreError>, Access::Read;
        fn purge() -> Result<(), StoreError>, Access::Write;
        fn settle_run(key: &RunKey) -> Result<(), StoreError>, Access::Write;
        fn prune_runs(age: Duration, limit: usize) -> Result<usize, StoreError>, Access::Write;
    }
    SessionStore {
        fn session(key: &SessionKey) -> Result<Option<Versioned<SessionState>>, StoreError>, Access::Read;
        fn write_session(write: SessionWrite) -> Result<(), WriteError>, Access::Write;
        fn list_sessions(query: SessionQuery) -> Result<SessionPage, StoreError>, Access::Read;
        fn transcript(key: &SessionKey, range: Range<u64>) -> Result<Vec<TranscriptEntry>, StoreError>, Access::Read;
    }
    Outbox {
        fn enqueue(deliveries: Vec<Delivery>) -> Result<(), StoreError>, Access::Write;
        fn delivery(key: &str) -> Result<Option<Versioned<Delivery>>, StoreError>, Access::Read;
        fn has_open_delivery(route: &cheliped_types::Route) -> Result<bool, StoreError>, Access::Read;
        fn due_deliveries(limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError>, Access::Read;
        fn list_deliveries(state: DeliveryState, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError>, Access::Read;
        fn scan_deliveries(after: Option<&str>, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError>, Access::Read;
        fn update_delivery(expected: Version, next: Versioned<Delivery>) -> Result<(), WriteError>, Access::Write;
        fn prune_deliveries(state: DeliveryState, age: Duration) -> Result<(), StoreError>, Access::Write;
    }
    Records {
        fn record(namespace: &str, key: &str) -> Result<Option<Versioned<Bytes>>, StoreError>, Access::Read;
        fn list_records(query: RecordQuery) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError>, Access::Read;
        fn write_records(writes: Vec<RecordWrite>) -> Result<(), WriteError>, Access::Write;
        fn prune_records() -> Result<(), StoreError>, Access::Write;
    }
    Blobs {
        fn prune_blobs() -> Result<(), StoreError>, Access::Write;
        fn put_blob(key: &str, bytes: Bytes, ttl: Option<Duration>) -> Result<(), StoreError>, Access::Write;
        fn blob(key: &str) -> Result<Option<Bytes>, StoreError>, Access::Read;
        fn delete_blobs(keys: &[String]) -> Result<(), StoreError>, Access::Write;
    }
}

impl<S: ?Sized> fmt::Debug for FaultyStore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyStore").finish_non_exhaustive()
    }
}
