//! Bringing a schema up to this release's format, one node at a time.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio_postgres::{Client, Error};

use crate::OpenError;
use crate::database::{Database, within};
use crate::rows::quoted;

/// A released migration is never edited. The table `cheliped_migrations` lists those that a schema
/// has had.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_initial.sql"),
    concat!(
        include_str!("../migrations/002_erasing.sql"),
        include_str!("../migrations/002_batches.sql"),
        include_str!("../migrations/002_submit.sql")
    ),
];
/// The time limit for the migrations, including the wait for another node's.
const TIMEOUT: Duration = Duration::from_mins(10);

pub(crate) async fn run(db: &Database, schema: &str) -> Result<(), OpenError> {
    let client = db.without_timeouts().await?;
    match within(TIMEOUT, migrate(&client, schema)).await? {
        found if found > MIGRATIONS.len() => {
            Err(OpenError::Newer { schema: schema.into(), found, supported: MIGRATIONS.len() })
        }
        _ => Ok(()),
    }
}

/// Returns the format that the schema had.
async fn migrate(client: &Client, schema: &str) -> Result<usize, Error> {
    // Asked first, since `IF NOT EXISTS` needs the right to create even when there is nothing to do.
    const EXISTING: &str = "SELECT
        EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
        EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'cheliped_migrations')";
    const CREATE: &str = "CREATE TABLE cheliped_migrations
        (format integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())";
    const FORMAT: &str = "SELECT coalesce(max(format), 0) FROM cheliped_migrations";

    client.batch_execute("BEGIN").await?;
    client.execute("SELECT pg_advisory_xact_lock($1)", &[&lock_key(schema)]).await?;
    let existing = client.query_one(EXISTING, &[&schema]).await?;
    if !existing.try_get::<_, bool>(0)? {
        client.execute(&format!("CREATE SCHEMA {}", quoted(schema)), &[]).await?;
    }
    if !existing.try_get::<_, bool>(1)? {
        client.batch_execute(CREATE).await?;
    }
    let found: i32 = client.query_one(FORMAT, &[]).await?.try_get(0)?;
    for (migration, format) in MIGRATIONS.iter().zip(1..).filter(|(_, format)| *format > found) {
        client.batch_execute(migration).await?;
        client.execute("INSERT INTO cheliped_migrations VALUES ($1)", &[&format]).await?;
    }
    client.batch_execute("COMMIT").await?;
    Ok(found.try_into().unwrap_or(0))
}

/// A number for a schema that all nodes agree on.
fn lock_key(schema: &str) -> i64 {
    Sha256::digest(schema).iter().take(8).fold(0, |number, &byte| number << 8 | i64::from(byte))
}
