use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::{RecordQuery, RecordWrite, Records, StoreError, Versioned, WriteError};
use rusqlite::{Connection, Row};

use crate::Sqlite;
use crate::rows::{Statements, bounded};

#[async_trait]
impl Records for Sqlite {
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError> {
        let namespace = namespace.to_owned();
        let key = key.to_owned();
        let now = self.clock.now().as_millis();
        self.lookups.read(move |db| read(db, &namespace, &key, now)).await
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        // No UTF-8 text holds the byte FF, so it closes the range of the keys with the prefix.
        const SQL: &str = "SELECT value, version, key FROM records
            WHERE namespace = ?1 AND key >= max(?2, coalesce(?3, '')) AND key < ?2 || CAST(x'ff' AS TEXT)
                AND instr(CAST(key AS BLOB), CAST(?6 AS BLOB)) AND key IS NOT ?3 AND (expires_at IS NULL OR expires_at > ?4)
            ORDER BY key LIMIT ?5";
        let params = (
            query.namespace,
            query.prefix,
            query.after,
            self.clock.now().as_millis(),
            bounded(query.limit),
            query.containing,
        );
        self.scans.read(move |db| db.all(SQL, params, |row| Ok((row.get(2)?, record(row)?)))).await
    }

    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        let now = self.clock.now();
        self.writer
            .write_if(move |db| {
                for RecordWrite { namespace, key, expected, next, ttl, .. } in writes {
                    if read(db, &namespace, &key, now.as_millis())?.map(|record| record.version)
                        != expected
                    {
                        return Err(WriteError::Conflict.into());
                    }
                    let expires_at = ttl.map(|ttl| (now + ttl).as_millis());
                    match next {
                        Some(Versioned { version, value }) => db.run(
                            "REPLACE INTO records VALUES (?, ?, ?, ?, ?)",
                            (namespace, key, i64::from(version), expires_at, &*value),
                        )?,
                        None => db.run(
                            "DELETE FROM records WHERE namespace = ? AND key = ?",
                            (namespace, key),
                        )?,
                    };
                }
                Ok(())
            })
            .await
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        const SQL: &str = "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires_at <= ? LIMIT 500)";
        let now = self.clock.now().as_millis();
        self.writer.prune(move |db| db.run(SQL, [now])).await?;
        // This is the store's periodic call, and somebody may have made room on the disk.
        self.writer.hold_reserve().await
    }
}

fn read(
    db: &Connection,
    namespace: &str,
    key: &str,
    now: i64,
) -> rusqlite::Result<Option<Versioned<Bytes>>> {
    const SQL: &str = "SELECT value, version FROM records
        WHERE namespace = ? AND key = ? AND (expires_at IS NULL OR expires_at > ?)";
    db.one(SQL, (namespace, key, now), record)
}

fn record(row: &Row<'_>) -> rusqlite::Result<Versioned<Bytes>> {
    Ok(Versioned { value: row.get::<_, Vec<u8>>(0)?.into(), version: row.get::<_, i64>(1)?.into() })
}
