//! A store of one's own, checked by the conformance suite. Each port has a suite of its own; this one
//! keeps `Records` in a list, which is all that the scheduler needs. A gateway needs every port, and
//! `conformance::store` checks those together.

use std::sync::Arc;

use bytes::Bytes;
use cheliped::protocol::Timestamp;
use cheliped::store::{
    Clock, RecordQuery, RecordWrite, Records, StoreError, Versioned, WriteError,
};
use tokio::sync::{Mutex, MutexGuard};

struct Row {
    place: (String, String),
    record: Versioned<Bytes>,
    expires_at: Option<Timestamp>,
}

struct List(Mutex<Vec<Row>>, Arc<dyn Clock>);

impl List {
    /// An expired record is absent to every method.
    async fn live(&self) -> MutexGuard<'_, Vec<Row>> {
        let mut rows = self.0.lock().await;
        rows.retain(|row| row.expires_at.is_none_or(|at| self.1.now() < at));
        rows
    }
}

fn find<'a>(rows: &'a [Row], namespace: &str, key: &str) -> Option<&'a Versioned<Bytes>> {
    rows.iter().find(|row| row.place.0 == namespace && row.place.1 == key).map(|row| &row.record)
}

#[cheliped::async_trait]
impl Records for List {
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError> {
        Ok(find(&self.live().await, namespace, key).cloned())
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        let rows = self.live().await;
        let found = rows.iter().filter(|Row { place: (namespace, key), .. }| {
            *namespace == query.namespace
                && key.starts_with(&query.prefix)
                && Some(key) > query.after.as_ref()
        });
        Ok(found.map(|row| (row.place.1.clone(), row.record.clone())).take(query.limit).collect())
    }

    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        let mut rows = self.live().await;
        let version =
            |write: &RecordWrite| Some(find(&rows, &write.namespace, &write.key)?.version);
        if writes.iter().any(|write| version(write) != write.expected) {
            return Err(WriteError::Conflict);
        }
        for RecordWrite { namespace, key, next, ttl, .. } in writes {
            let (place, expires_at) = ((namespace, key), ttl.map(|ttl| self.1.now() + ttl));
            rows.retain(|row| row.place != place);
            rows.extend(next.map(|record| Row { place, record, expires_at }));
        }
        rows.sort_by(|a, b| a.place.cmp(&b.place));
        Ok(())
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        drop(self.live().await);
        Ok(())
    }
}

#[tokio::main]
async fn main() {
    cheliped_testkit::conformance::records(async |clock| List(Mutex::default(), clock)).await;
    println!("It passes.");
}
