use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::{RecordQuery, RecordWrite, Records, StoreError, Versioned, WriteError};
use tokio_postgres::Row;

use crate::Postgres;
use crate::rows::{Tuple, binary, bounded, bytes, column, millis, text, tuple};

const PRUNE_BATCH: usize = 1000;

#[async_trait]
impl Records for Postgres {
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError> {
        const SQL: &str = "SELECT value, version FROM records
            WHERE namespace = $1 AND key = $2 AND (expires_at IS NULL OR expires_at > now_ms($3))";
        self.db.one(SQL, &[&bytes(namespace), &bytes(key), &self.given_time()], record).await
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        const SQL: &str = "SELECT value, version, key FROM records
            WHERE namespace = $1 AND key >= $2 AND key < $3
                AND (expires_at IS NULL OR expires_at > now_ms($4))
            ORDER BY key LIMIT $5";
        // The next key after any is that key and a NUL, and no UTF-8 text holds the byte FF.
        let next = query.after.map(|after| after + "\0").unwrap_or_default();
        let from = bytes(next.max(query.prefix.clone()));
        let to = bytes(query.prefix);
        let namespace = bytes(query.namespace);
        let to = [to, vec![0xff]].concat();
        let read = |row: &Row| Ok((text(row, 2)?.to_owned(), record(row)?));
        self.db
            .all(SQL, &[&namespace, &from, &to, &self.given_time(), &bounded(query.limit)], read)
            .await
    }

    async fn write_records(&self, mut writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        const SQL: &str = "SELECT write_records(now_ms($1), $2)";
        writes.sort_by(|a, b| (&a.namespace, &a.key).cmp(&(&b.namespace, &b.key)));
        let writes: Vec<_> = writes.into_iter().map(write_row).collect();
        let is_done =
            self.db.one(SQL, &[&self.given_time(), &writes], |row| column(row, 0)).await?;
        if is_done == Some(true) { Ok(()) } else { Err(WriteError::Conflict) }
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        const EXPIRED: &str = "expires_at <= now_ms($1)";
        self.db.prune("records", EXPIRED, &[&self.given_time()], PRUNE_BATCH).await
    }
}

fn record(row: &Row) -> Result<Versioned<Bytes>, StoreError> {
    Ok(Versioned { value: binary(row)?, version: column::<i64>(row, 1)?.into() })
}

fn write_row(RecordWrite { namespace, key, expected, next, ttl, .. }: RecordWrite) -> Tuple {
    tuple![
        bytes(namespace),
        bytes(key),
        expected.map(i64::from),
        next.as_ref().map(|next| i64::from(next.version)),
        ttl.map(millis),
        next.map(|next| Vec::from(next.value)),
    ]
}
