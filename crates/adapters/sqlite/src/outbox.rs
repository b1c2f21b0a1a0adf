use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Delivery, DeliveryState, Outbox};
use cheliped_protocol::{Route, Timestamp};
use cheliped_store::{StoreError, Version, Versioned, WriteError};
use rusqlite::Connection;

use crate::Sqlite;
use crate::rows::{Json, Statements, bounded, json, versioned};

const UPDATE: &str = "UPDATE outbox SET version = ?2, route = ?3, state = ?4, open = ?5, due_at = ?6, delivery = ?7 WHERE key = ?1";

#[async_trait]
impl Outbox for Sqlite {
    async fn enqueue(&self, deliveries: Vec<Delivery>) -> Result<(), StoreError> {
        self.writer.write(move |db| enqueue(db, &deliveries)).await
    }

    async fn delivery(&self, key: &str) -> Result<Option<Versioned<Delivery>>, StoreError> {
        let key = key.to_owned();
        self.readers
            .read(move |db| {
                db.one("SELECT delivery, version FROM outbox WHERE key = ?", [key], versioned)
            })
            .await
    }

    async fn due_deliveries(&self, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str = "SELECT delivery, version FROM outbox
            WHERE position IN (SELECT min(position) FROM outbox WHERE open GROUP BY route) AND due_at <= ?
            ORDER BY position LIMIT ?";
        let now = self.clock.now().as_millis();
        self.readers.read(move |db| db.all(SQL, (now, bounded(limit)), versioned)).await
    }

    async fn has_open_delivery(&self, route: &Route) -> Result<bool, StoreError> {
        const SQL: &str = "SELECT 1 FROM outbox WHERE open AND route = ? LIMIT 1";
        let route = route.clone();
        Ok(self.readers.read(move |db| db.one(SQL, [Json(&route)], |_| Ok(()))).await?.is_some())
    }

    async fn list_deliveries(
        &self,
        state: DeliveryState,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str =
            "SELECT delivery, version FROM outbox WHERE state = ? ORDER BY position LIMIT ?";
        self.readers.read(move |db| db.all(SQL, (state.as_str(), bounded(limit)), versioned)).await
    }

    async fn update_delivery(
        &self,
        expected: Version,
        next: Versioned<Delivery>,
    ) -> Result<(), WriteError> {
        self.writer
            .write_if(move |db| {
                let found =
                    db.one("SELECT version FROM outbox WHERE key = ?", [&next.value.key], |row| {
                        row.get::<_, i64>(0)
                    })?;
                if found.map(Version::from) != Some(expected) {
                    return Err(WriteError::Conflict.into());
                }
                Ok(put(db, UPDATE, next.version, &next.value)?)
            })
            .await
    }

    async fn prune_deliveries(
        &self,
        state: DeliveryState,
        age: Duration,
    ) -> Result<(), StoreError> {
        const SQL: &str = "DELETE FROM outbox WHERE state = ? AND due_at < ?";
        let cutoff = (self.clock.now() - age).as_millis();
        self.writer.write(move |db| db.run(SQL, (state.as_str(), cutoff))).await.map(drop)
    }
}

pub(crate) fn enqueue(db: &Connection, deliveries: &[Delivery]) -> rusqlite::Result<()> {
    const SQL: &str =
        "INSERT INTO outbox VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
    deliveries.iter().try_for_each(|delivery| put(db, SQL, Version::fresh(), delivery))
}

/// Their senders are known to be dead.
pub(crate) fn expire_leases(db: &Connection) -> rusqlite::Result<()> {
    let sending = db.all("SELECT delivery FROM outbox WHERE state = 'sending'", [], |row| {
        Ok(json::<Delivery>(row).ok())
    })?;
    for mut delivery in sending.into_iter().flatten() {
        delivery.due_at = Timestamp::default();
        put(db, UPDATE, Version::fresh(), &delivery)?;
    }
    Ok(())
}

fn put(db: &Connection, sql: &str, version: Version, delivery: &Delivery) -> rusqlite::Result<()> {
    let Delivery { key, route, state, due_at, .. } = delivery;
    let row = (
        key,
        i64::from(version),
        Json(route),
        state.as_str(),
        state.is_open(),
        due_at.as_millis(),
        Json(delivery),
    );
    db.run(sql, row).map(drop)
}
