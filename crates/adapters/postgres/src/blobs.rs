use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::{Blobs, StoreError};

use crate::Postgres;
use crate::rows::{binary, indexed, millis};

/// Each may be many megabytes.
const PRUNE_BATCH: usize = 20;

#[async_trait]
impl Blobs for Postgres {
    async fn put_blob(
        &self,
        key: &str,
        bytes: Bytes,
        ttl: Option<Duration>,
    ) -> Result<(), StoreError> {
        const SQL: &str = "INSERT INTO blobs VALUES ($1, now_ms($2) + $3, $4)
            ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at, bytes = excluded.bytes";
        self.db.run(SQL, &[&indexed(key), &self.given_time(), &ttl.map(millis), &&*bytes]).await
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        self.db.one("SELECT bytes FROM blobs WHERE key = $1", &[&indexed(key)], binary).await
    }

    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError> {
        let keys: Vec<_> = keys.iter().map(indexed).collect();
        self.db.run("DELETE FROM blobs WHERE key = ANY ($1)", &[&keys]).await
    }

    async fn prune_blobs(&self) -> Result<(), StoreError> {
        self.db.prune("blobs", "expires_at <= now_ms($1)", &[&self.given_time()], PRUNE_BATCH).await
    }
}
