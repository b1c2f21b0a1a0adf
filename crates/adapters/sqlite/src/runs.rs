use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::{Commit, Run, RunQuery, RunStore, Snapshot};
use cheliped_sessions::SessionKey;
use cheliped_store::{StoreError, Unique, WriteError};
use cheliped_types::{RunKey, Timestamp};
use rusqlite::Connection;

use crate::rows::{Json, Statements, bounded, json};
use crate::{Sqlite, outbox, sessions};

const INSERT: &str = "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
const UPDATE: &str =
    "UPDATE runs SET due_at = ?3, ended_at = ?4, unsettled = ?5, run = ?6 WHERE key = ?1";

#[async_trait]
impl RunStore for Sqlite {
    async fn snapshot(&self, key: &SessionKey) -> Result<Snapshot, StoreError> {
        const OPEN: &str = "SELECT run FROM runs WHERE session = ? AND ended_at IS NULL";
        let key = key.clone();
        let read = move |db: &Connection| {
            Ok((sessions::read(db, &key)?, db.all(OPEN, [key.as_str()], json)?))
        };
        let (session, runs) = self.lookups.read(read).await?;
        Ok(Snapshot::new(self.clock.now(), session, runs))
    }

    async fn commit(&self, commit: Commit) -> Result<(), WriteError> {
        self.writer
            .write_if(move |db| {
                for run in &commit.new_runs {
                    if put(db, INSERT, run)? == 0 {
                        return Err(WriteError::Taken(Unique::RunKey).into());
                    }
                }
                sessions::write(db, &commit.session)?;
                for run in &commit.changed_runs {
                    put(db, UPDATE, run)?;
                }
                Ok(outbox::enqueue(db, &commit.deliveries)?)
            })
            .await
    }

    async fn run(&self, key: &RunKey) -> Result<Option<Run>, StoreError> {
        let key = key.clone();
        self.lookups.read(move |db| read(db, &key)).await
    }

    async fn list_runs(&self, query: RunQuery) -> Result<Vec<Run>, StoreError> {
        const OPEN: &str = "SELECT run FROM runs INDEXED BY runs_open
            WHERE ended_at IS NULL AND (?1 IS NULL OR session = ?1) LIMIT ?2";
        const ENDED: &str = "SELECT run FROM runs INDEXED BY runs_ended
            WHERE ended_at <= ?3 AND (ended_at < ?3 OR key < ?4) AND (?1 IS NULL OR session = ?1)
            ORDER BY ended_at DESC, key DESC LIMIT ?2";
        let read = move |db: &Connection| {
            let session = query.session.as_ref().map(SessionKey::as_str);
            let limit = bounded(query.limit);
            let (at, key) = (query.after.as_ref())
                .map_or((i64::MAX, ""), |(at, key)| (at.as_millis(), key.as_str()));
            if query.open {
                db.all(OPEN, (session, limit), json)
            } else {
                db.all(ENDED, (session, limit, at, key), json)
            }
        };
        self.scans.read(read).await
    }

    async fn due_sessions(&self, limit: usize) -> Result<Vec<SessionKey>, StoreError> {
        const SQL: &str =
            "SELECT json_quote(session) FROM runs WHERE due_at <= ? ORDER BY due_at LIMIT ?";
        let now = self.clock.now().as_millis();
        self.lookups.read(move |db| db.all(SQL, (now, bounded(limit)), json)).await
    }

    async fn unsettled_runs(&self, source: &str, limit: usize) -> Result<Vec<Run>, StoreError> {
        const SQL: &str = "SELECT run FROM runs WHERE unsettled = ? ORDER BY ended_at LIMIT ?";
        let source = source.to_owned();
        self.lookups.read(move |db| db.all(SQL, (source, bounded(limit)), json)).await
    }

    async fn settle_run(&self, key: &RunKey) -> Result<(), StoreError> {
        let key = key.clone();
        let settle = move |db: &Connection| {
            read(db, &key)?.map(|run| put(db, UPDATE, &run.unsettled(false))).transpose()
        };
        self.writer.write(settle).await.map(drop)
    }

    async fn prune_runs(&self, age: Duration, limit: usize) -> Result<usize, StoreError> {
        const SQL: &str = "DELETE FROM runs WHERE rowid IN
            (SELECT rowid FROM runs WHERE ended_at < ? AND unsettled IS NULL LIMIT ?)";
        let cutoff = (self.clock.now() - age).as_millis();
        self.writer.write(move |db| db.run(SQL, (cutoff, bounded(limit)))).await
    }

    async fn purge(&self) -> Result<(), StoreError> {
        self.writer.purge().await
    }
}

fn read(db: &Connection, key: &RunKey) -> rusqlite::Result<Option<Run>> {
    db.one("SELECT run FROM runs WHERE key = ?", [key.as_str()], json)
}

fn put(db: &Connection, sql: &str, run: &Run) -> rusqlite::Result<usize> {
    let due_at = run.due_at.map(Timestamp::as_millis);
    let ended_at = run.ending().map(|ending| ending.at.as_millis());
    let unsettled = run.unsettled.then(|| run.key().source());
    db.run(sql, (run.key().as_str(), run.session.as_str(), due_at, ended_at, unsettled, Json(run)))
}

pub(crate) fn expire_leases(db: &Connection) -> rusqlite::Result<()> {
    // A damaged run holds up its own session, and must not keep the store from opening.
    let heads =
        db.all("SELECT run FROM runs WHERE due_at > 0", [], |row| Ok(json::<Run>(row).ok()))?;
    for mut run in heads.into_iter().flatten() {
        run.expire_lease();
        put(db, UPDATE, &run)?;
    }
    Ok(())
}
