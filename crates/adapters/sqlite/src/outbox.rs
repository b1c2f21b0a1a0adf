use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Delivery, DeliveryState, Outbox};
use cheliped_store::{StoreError, Version, Versioned, WriteError};
use cheliped_types::{Route, Timestamp};
use rusqlite::{Connection, ToSql};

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
        self.lookups
            .read(move |db| {
                db.one("SELECT delivery, version FROM outbox WHERE key = ?", [key], versioned)
            })
            .await
    }

    async fn due_deliveries(&self, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str =
            "SELECT delivery, version FROM outbox_heads AS heads JOIN outbox USING (position)
            WHERE heads.due_at <= ? ORDER BY heads.due_at, heads.position LIMIT ?";
        let now = self.clock.now().as_millis();
        self.lookups.read(move |db| db.all(SQL, (now, bounded(limit)), versioned)).await
    }

    async fn has_open_delivery(&self, route: &Route) -> Result<bool, StoreError> {
        const SQL: &str = "SELECT 1 FROM outbox_heads WHERE route = ?";
        let route = route.clone();
        Ok(self.lookups.read(move |db| db.one(SQL, [Json(&route)], |_| Ok(()))).await?.is_some())
    }

    async fn list_deliveries(
        &self,
        state: DeliveryState,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str =
            "SELECT delivery, version FROM outbox WHERE state = ? ORDER BY position LIMIT ?";
        self.scans.read(move |db| db.all(SQL, (state.as_str(), bounded(limit)), versioned)).await
    }

    async fn scan_deliveries(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        const SQL: &str = "SELECT delivery, version FROM outbox
            WHERE key >= coalesce(?1, '') AND key IS NOT ?1 ORDER BY key LIMIT ?2";
        let after = after.map(str::to_owned);
        self.scans.read(move |db| db.all(SQL, (after, bounded(limit)), versioned)).await
    }

    async fn update_delivery(
        &self,
        expected: Version,
        next: Versioned<Delivery>,
    ) -> Result<(), WriteError> {
        self.writer
            .write_if(move |db| {
                const SQL: &str = "SELECT route FROM outbox WHERE key = ? AND version = ?";
                let found =
                    db.one(SQL, (&next.value.key, i64::from(expected)), |row| row.get(0))?;
                let former_route: String = found.ok_or(WriteError::Conflict)?;
                put(db, UPDATE, next.version, &next.value)?;
                Ok(find_head(db, former_route)?)
            })
            .await
    }

    async fn prune_deliveries(
        &self,
        state: DeliveryState,
        age: Duration,
    ) -> Result<(), StoreError> {
        const SQL: &str = "DELETE FROM outbox WHERE position IN
            (SELECT position FROM outbox WHERE state = ? AND due_at < ? AND NOT open LIMIT 500)";
        let cutoff = (self.clock.now() - age).as_millis();
        self.writer.prune(move |db| db.run(SQL, (state.as_str(), cutoff))).await
    }
}

pub(crate) fn enqueue(db: &Connection, deliveries: &[Delivery]) -> rusqlite::Result<()> {
    const SQL: &str =
        "INSERT INTO outbox VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
    deliveries.iter().try_for_each(|delivery| put(db, SQL, Version::fresh(), delivery))
}

/// Ends the leases of all deliveries. Call it only when their senders are known to be dead.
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
    db.run(sql, row)?;
    find_head(db, Json(route))
}

fn find_head(db: &Connection, route: impl ToSql) -> rusqlite::Result<()> {
    const SQL: &str = "INSERT INTO outbox_heads
        SELECT route, position, due_at FROM outbox WHERE open AND route = ? ORDER BY position LIMIT 1";
    db.run("DELETE FROM outbox_heads WHERE route = ?", [&route])?;
    db.run(SQL, [&route]).map(drop)
}
