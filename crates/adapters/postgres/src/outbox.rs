use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Delivery, DeliveryState, Outbox};
use cheliped_store::{StoreError, Version, Versioned, WriteError};
use cheliped_types::Route;

use crate::rows::{bounded, bytes, indexed, millis, to_json, versioned};
use crate::{Postgres, tables};

const PRUNE_BATCH: usize = 1000;

#[async_trait]
impl Outbox for Postgres {
    async fn enqueue(&self, deliveries: Vec<Delivery>) -> Result<(), StoreError> {
        self.db.run("SELECT enqueue($1)", &[&tables::new_deliveries(&deliveries)?]).await
    }

    async fn delivery(&self, key: &str) -> Result<Option<Versioned<Delivery>>, StoreError> {
        const SQL: &str = "SELECT delivery, version FROM outbox WHERE key = $1";
        self.db.one(SQL, &[&indexed(key)], versioned).await
    }

    async fn due_deliveries(&self, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str = "SELECT delivery, version FROM (
                SELECT * FROM outbox_heads WHERE due_at <= now_ms($1) ORDER BY due_at, place LIMIT $2
            ) AS heads, LATERAL (SELECT * FROM outbox WHERE key = heads.key LIMIT 1) AS head
            ORDER BY heads.due_at, heads.place";
        self.db.all(SQL, &[&self.given_time(), &bounded(limit)], versioned).await
    }

    async fn has_open_delivery(&self, route: &Route) -> Result<bool, StoreError> {
        const SQL: &str = "SELECT FROM outbox_heads WHERE route = $1";
        Ok(!self.db.query(SQL, &[&indexed(to_json(route)?)]).await?.is_empty())
    }

    async fn list_deliveries(
        &self,
        state: DeliveryState,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str =
            "SELECT delivery, version FROM outbox WHERE state = $1 ORDER BY place LIMIT $2";
        self.db.all(SQL, &[&bytes(state.as_str()), &bounded(limit)], versioned).await
    }

    async fn scan_deliveries(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str =
            "SELECT delivery, version FROM outbox WHERE key >= $1 ORDER BY key LIMIT $2";
        // The next key after any is that key and a NUL.
        let from = after.map(|key| [indexed(key), vec![0]].concat()).unwrap_or_default();
        self.db.all(SQL, &[&from, &bounded(limit)], versioned).await
    }

    async fn update_delivery(
        &self,
        expected: Version,
        next: Versioned<Delivery>,
    ) -> Result<(), WriteError> {
        const SQL: &str = "SELECT WHERE update_delivery($2, $1)";
        let row = tables::delivery(next.version, &next.value)?;
        let updated = self.db.query(SQL, &[&row, &i64::from(expected)]).await?;
        if updated.is_empty() { Err(WriteError::Conflict) } else { Ok(()) }
    }

    async fn prune_deliveries(
        &self,
        state: DeliveryState,
        age: Duration,
    ) -> Result<(), StoreError> {
        const OLD: &str = "state = $1 AND NOT open AND due_at < now_ms($2) - $3";
        let state = bytes(state.as_str());
        self.db.prune("outbox", OLD, &[&state, &self.given_time(), &millis(age)], PRUNE_BATCH).await
    }
}
