use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_types::Timestamp;
use parking_lot::Mutex;

use crate::{Clock, StoreError, SystemClock, Version, Versioned, WriteError};

/// Small durable values, by namespace and key. A feature keeps its state here, through a
/// [`Table`](crate::Table), instead of adding methods to every store.
///
/// An expired record is absent to every method, whether or not it has been pruned.
#[async_trait]
pub trait Records: Send + Sync + 'static {
    /// The record under `key`.
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError>;

    /// The records that match, with their keys, in the byte order of the keys.
    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError>;

    /// Applies all of `writes`, which name different records, or none of them.
    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError>;

    /// Frees the room that expired records take.
    async fn prune_records(&self) -> Result<(), StoreError>;
}

/// A page of one namespace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RecordQuery {
    /// The namespace.
    pub namespace: String,
    /// What the keys start with.
    pub prefix: String,
    /// A text that the wanted keys contain. A store may ignore this, and then only returns more.
    pub containing: String,
    /// The last key of the page before.
    pub after: Option<String>,
    /// The most records to return.
    pub limit: usize,
}

impl RecordQuery {
    /// The first `limit` records whose keys start with `prefix`.
    pub fn new(namespace: &str, prefix: &str, limit: usize) -> Self {
        Self {
            namespace: namespace.into(),
            prefix: prefix.into(),
            containing: String::new(),
            after: None,
            limit,
        }
    }
}

/// A conditional change to one record.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RecordWrite {
    /// The namespace.
    pub namespace: String,
    /// The key.
    pub key: String,
    /// The version that the record must have; `None` if it must be absent.
    pub expected: Option<Version>,
    /// The record's next value; `None` deletes the record.
    pub next: Option<Versioned<Bytes>>,
    /// How long the next state lasts, by the store's clock; `None` is for ever.
    pub ttl: Option<Duration>,
}

impl RecordWrite {
    /// Changes the record from the version `expected` to `value`.
    pub fn new(
        namespace: &str,
        key: &str,
        expected: Option<Version>,
        value: Option<Bytes>,
    ) -> Self {
        let next = value.map(Versioned::fresh);
        Self { namespace: namespace.into(), key: key.into(), expected, next, ttl: None }
    }
}

/// [`Records`] in memory.
#[derive(Debug)]
pub struct MemoryRecords {
    clock: Arc<dyn Clock>,
    rows: Mutex<BTreeMap<(String, String), Row>>,
}

#[derive(Debug)]
struct Row {
    record: Versioned<Bytes>,
    expires_at: Option<Timestamp>,
}

impl Row {
    fn live(&self, now: Timestamp) -> Option<&Versioned<Bytes>> {
        self.expires_at.is_none_or(|expiry| now < expiry).then_some(&self.record)
    }
}

impl MemoryRecords {
    /// An empty store whose records expire by `clock`.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, rows: Mutex::default() }
    }
}

impl Default for MemoryRecords {
    fn default() -> Self {
        Self::new(Arc::new(SystemClock))
    }
}

#[async_trait]
impl Records for MemoryRecords {
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError> {
        let rows = self.rows.lock();
        let row = rows.get(&(namespace.into(), key.into()));
        Ok(row.and_then(|row| row.live(self.clock.now())).cloned())
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        let rows = self.rows.lock();
        let now = self.clock.now();
        Ok(rows
            .range((query.namespace.clone(), query.prefix.clone())..)
            .take_while(|((space, key), _)| {
                *space == query.namespace && key.starts_with(&query.prefix)
            })
            .filter(|((_, key), _)| {
                Some(key) > query.after.as_ref() && key.contains(&query.containing)
            })
            .filter_map(|((_, key), row)| Some((key.clone(), row.live(now)?.clone())))
            .take(query.limit)
            .collect())
    }

    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        let (mut rows, now) = (self.rows.lock(), self.clock.now());
        for write in &writes {
            let row = rows.get(&(write.namespace.clone(), write.key.clone()));
            if row.and_then(|row| row.live(now)).map(|record| record.version) != write.expected {
                return Err(WriteError::Conflict);
            }
        }
        for RecordWrite { namespace, key, next, ttl, .. } in writes {
            let expires_at = ttl.map(|ttl| now + ttl);
            match next {
                Some(record) => rows.insert((namespace, key), Row { record, expires_at }),
                None => rows.remove(&(namespace, key)),
            };
        }
        Ok(())
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        self.rows.lock().retain(|_, row| row.live(now).is_some());
        Ok(())
    }
}
