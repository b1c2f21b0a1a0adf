use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::{Blobs, StoreError};

use crate::Sqlite;
use crate::rows::Statements;

#[async_trait]
impl Blobs for Sqlite {
    async fn put_blob(
        &self,
        key: &str,
        bytes: Bytes,
        ttl: Option<Duration>,
    ) -> Result<(), StoreError> {
        let key = key.to_owned();
        let expires_at = ttl.map(|ttl| (self.clock.now() + ttl).as_millis());
        self.writer
            .write(move |db| {
                db.run("REPLACE INTO blobs VALUES (?, ?, ?)", (key, expires_at, &*bytes))
            })
            .await
            .map(drop)
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        const SQL: &str = "SELECT bytes FROM blobs WHERE key = ?";
        let key = key.to_owned();
        self.scans
            .read(move |db| db.one(SQL, [key], |row| row.get::<_, Vec<u8>>(0).map(Bytes::from)))
            .await
    }

    async fn prune_blobs(&self) -> Result<(), StoreError> {
        const SQL: &str = "DELETE FROM blobs WHERE rowid IN (SELECT rowid FROM blobs WHERE expires_at <= ? LIMIT 8)";
        let now = self.clock.now().as_millis();
        self.writer.prune(move |db| db.run(SQL, [now])).await
    }

    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError> {
        const SQL: &str = "DELETE FROM blobs WHERE key = ?";
        let keys = keys.to_vec();
        self.writer
            .write(move |db| keys.iter().try_for_each(|key| db.run(SQL, [key]).map(drop)))
            .await
    }
}
