use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::{Commit, Run, RunQuery, RunStore, Snapshot};
use cheliped_sessions::SessionKey;
use cheliped_store::{StoreError, WriteError};
use cheliped_types::{RunKey, Timestamp};
use tokio_postgres::Row;

use crate::batch::Call;
use crate::database::Database;
use crate::error::QueryError;
use crate::rows::{bounded, bytes, column, indexed, json, millis, text, versioned};
use crate::{Postgres, commit, sessions};

pub(crate) struct ReadSnapshot {
    key: Vec<u8>,
    now: Option<i64>,
}

impl Call for ReadSnapshot {
    type Answer = Row;

    async fn make(db: &Database, reads: &[Self]) -> Result<Vec<Row>, QueryError> {
        // The subquery hides the array's length, or the server would plan anew for each.
        const SQL: &str = "SELECT state, version, now_ms($2),
                ARRAY(SELECT run FROM runs WHERE session = wanted.key AND ended_at IS NULL)
            FROM unnest((SELECT $1::bytea[])) WITH ORDINALITY AS wanted (key, place)
            LEFT JOIN LATERAL (SELECT * FROM sessions WHERE key = wanted.key LIMIT 1) AS found ON true
            ORDER BY place";
        let keys = Vec::from_iter(reads.iter().map(|read| &read.key));
        db.query(SQL, &[&keys, &reads.last().and_then(|read| read.now)]).await
    }
}

#[async_trait]
impl RunStore for Postgres {
    async fn snapshot(&self, key: &SessionKey) -> Result<Snapshot, StoreError> {
        let read = ReadSnapshot { key: bytes(key.as_str()), now: self.given_time() };
        snapshot(&self.batchers.snapshots.call(read).await?)
    }

    async fn commit(&self, commit: Commit) -> Result<(), WriteError> {
        self.batchers.commits.call(commit::Rows::of(&commit)?).await?
    }

    async fn run(&self, key: &RunKey) -> Result<Option<Run>, StoreError> {
        const SQL: &str = "SELECT run, unsettled IS NOT NULL FROM runs WHERE key = $1";
        self.db.one(SQL, &[&indexed(key.as_str())], marked).await
    }

    async fn list_runs(&self, query: RunQuery) -> Result<Vec<Run>, StoreError> {
        const OPEN: &str = "SELECT run, false FROM runs
            WHERE ended_at IS NULL AND ($1::bytea IS NULL OR session = $1) LIMIT $2";
        const ENDED: &str = "SELECT run, unsettled IS NOT NULL FROM runs
            WHERE ended_at <= $3 AND (ended_at < $3 OR key < $4) AND ($1::bytea IS NULL OR session = $1)
            ORDER BY ended_at DESC, key DESC LIMIT $2";
        let session = query.session.map(|key| bytes(key.as_str()));
        let limit = bounded(query.limit);
        if query.open {
            return self.db.all(OPEN, &[&session, &limit], marked).await;
        }
        let (at, key) = (query.after)
            .map_or((i64::MAX, Vec::new()), |(at, key)| (at.as_millis(), indexed(key.as_str())));
        self.db.all(ENDED, &[&session, &limit, &at, &key], marked).await
    }

    async fn due_sessions(&self, limit: usize) -> Result<Vec<SessionKey>, StoreError> {
        const SQL: &str =
            "SELECT session FROM runs WHERE due_at <= now_ms($1) ORDER BY due_at LIMIT $2";
        let read = |row: &Row| sessions::key(text(row, 0)?);
        self.db.all(SQL, &[&self.given_time(), &bounded(limit)], read).await
    }

    async fn unsettled_runs(&self, source: &str, limit: usize) -> Result<Vec<Run>, StoreError> {
        const SQL: &str = "SELECT run FROM runs WHERE unsettled = $1 ORDER BY ended_at LIMIT $2";
        self.db.all(SQL, &[&indexed(source), &bounded(limit)], json).await
    }

    async fn settle_run(&self, key: &RunKey) -> Result<(), StoreError> {
        const SQL: &str =
            "UPDATE runs SET unsettled = NULL WHERE key = $1 AND unsettled IS NOT NULL";
        self.db.run(SQL, &[&indexed(key.as_str())]).await
    }

    async fn prune_runs(&self, age: Duration, limit: usize) -> Result<usize, StoreError> {
        const OLD: &str = "WHERE ended_at < now_ms($1) - $2 AND unsettled IS NULL LIMIT $3";
        self.db.delete("runs", OLD, &[&self.given_time(), &millis(age), &bounded(limit)]).await
    }
}

/// A run, and then whether it is unsettled.
fn marked(row: &Row) -> Result<Run, StoreError> {
    Ok(json::<Run>(row)?.unsettled(column::<bool>(row, 1)?))
}

fn snapshot(row: &Row) -> Result<Snapshot, StoreError> {
    let session = column::<Option<i64>>(row, 1)?.map(|_| versioned(row)).transpose()?;
    let runs = column::<Vec<&[u8]>>(row, 3)?.into_iter().map(serde_json::from_slice);
    let now = Timestamp::from_millis(column(row, 2)?);
    Ok(Snapshot::new(now, session, runs.collect::<Result<_, _>>()?))
}
