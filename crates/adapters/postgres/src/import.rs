//! Filling an empty store from another one's dump.

use std::pin::Pin;
use std::time::Duration;

use cheliped_store::{Counts, Dump, Item, ItemKind, StoreError, Version, Versioned};
use cheliped_types::Timestamp;
use futures::StreamExt;
use serde_json::from_slice;
use tokio_postgres::Client;

use crate::database::within;
use crate::rows::{Tuple, bytes, column, damaged, indexed, tuple};
use crate::{ImportError, Postgres, sessions, tables};

/// A statement takes items until it has this many, or this many bytes.
const BATCH_ITEMS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
/// The time limit for each statement.
const TIMEOUT: Duration = Duration::from_mins(10);
const COUNT_SESSIONS: &str = "DELETE FROM session_counts; INSERT INTO session_counts
    SELECT agent, disposable, archived, 0, count(*) FROM sessions
    WHERE archived IS NOT NULL GROUP BY agent, disposable, archived";

const TABLES: [(ItemKind, &str); 6] = [
    (ItemKind::Session, "sessions"),
    (ItemKind::TranscriptEntry, "transcripts"),
    (ItemKind::Run, "runs"),
    (ItemKind::Delivery, "outbox"),
    (ItemKind::Record, "records"),
    (ItemKind::Blob, "blobs"),
];

impl Postgres {
    /// Writes all of `dump` into this store, which must be empty, and returns the counts.
    ///
    /// The import is one transaction, which commits only if the store's counts then match the dump's.
    /// Other writers wait for it. Cancel-safe: all is written, or nothing.
    ///
    /// # Errors
    ///
    /// Fails if this store is not empty, the counts differ, or either store fails.
    pub async fn import(&self, dump: Dump) -> Result<Counts, ImportError> {
        let client = self.db.without_timeouts().await?;
        let tables = TABLES.map(|(_, table)| table).join(", ");
        let begin = format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '1min';
            LOCK {tables} IN EXCLUSIVE MODE"
        );
        // Once before the lock too, so that a mistaken target's gateways are not held up.
        ensure_empty(&client).await?;
        within(TIMEOUT, client.batch_execute(&begin)).await?;
        ensure_empty(&client).await?;

        let mut items = dump.items.peekable();
        while let Some(first) = items.next().await.transpose()? {
            let kind = first.kind;
            let mut size = first.value.len();
            let mut rows = vec![row(first)?];
            let is_alike = |next: &Result<Item, _>| next.as_ref().is_ok_and(|it| it.kind == kind);
            while rows.len() < BATCH_ITEMS
                && size < BATCH_BYTES
                && let Some(Ok(item)) = Pin::new(&mut items).next_if(is_alike).await
            {
                size += item.value.len();
                rows.push(row(item)?);
            }
            within(TIMEOUT, client.execute(&insert(kind)?, &[&rows])).await?;
        }

        within(TIMEOUT, client.batch_execute(COUNT_SESSIONS)).await?;

        let mut counts = Counts::new();
        for (kind, table) in TABLES {
            let expected = dump.counts.get(&kind).copied().unwrap_or(0);
            let found = count(&client, table).await?;
            if found != expected {
                return Err(ImportError::Miscount { kind, expected, found });
            }
            counts.insert(kind, found);
        }
        within(TIMEOUT, client.batch_execute(&format!("ANALYZE {tables}; COMMIT"))).await?;
        Ok(counts)
    }
}

async fn ensure_empty(client: &Client) -> Result<(), ImportError> {
    for (kind, table) in TABLES {
        if count(client, &format!("(SELECT FROM {table} LIMIT 1) AS first")).await? > 0 {
            return Err(ImportError::NotEmpty(kind));
        }
    }
    Ok(())
}

async fn count(client: &Client, rows: &str) -> Result<u64, StoreError> {
    let sql = format!("SELECT count(*) FROM {rows}");
    let row = within(TIMEOUT, client.query_one(&sql, &[])).await?;
    Ok(column::<i64>(&row, 0)?.unsigned_abs())
}

fn insert(kind: ItemKind) -> Result<String, StoreError> {
    match TABLES.iter().find(|(known, _)| *known == kind) {
        Some((ItemKind::Delivery, _)) => Ok("SELECT enqueue($1)".into()),
        Some((_, table)) => Ok(format!("INSERT INTO {table} SELECT * FROM unnest($1::{table}[])")),
        None => Err(damaged(format!("this release cannot store {kind}"))),
    }
}

fn row(item: Item) -> Result<Tuple, StoreError> {
    convert(&item).map_err(|error| match error {
        StoreError::Damaged(cause) => {
            damaged(format!("{:?} among the {}: {cause}", item.key, item.kind))
        }
        other => other,
    })
}

fn convert(item: &Item) -> Result<Tuple, StoreError> {
    let Item { kind, key, value, namespace, .. } = item;
    let version = item.version.unwrap_or_else(Version::fresh);
    let expires_at = item.expires_at.map(Timestamp::as_millis);
    match kind {
        ItemKind::Session => {
            let state = Versioned { version, value: from_slice(value)? };
            tables::session(&sessions::key(key)?, Some(&state))
        }
        ItemKind::TranscriptEntry => tables::entry(&sessions::key(key)?, &from_slice(value)?),
        ItemKind::Run => tables::run(&from_slice(value)?),
        ItemKind::Delivery => tables::delivery(version, &from_slice(value)?),
        ItemKind::Record => {
            Ok(tuple![bytes(namespace), bytes(key), i64::from(version), expires_at, bytes(value)])
        }
        ItemKind::Blob => Ok(tuple![indexed(key), expires_at, bytes(value)]),
        _ => Err(damaged("this release cannot store it")),
    }
}
