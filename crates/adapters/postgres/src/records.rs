use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::{RecordQuery, RecordWrite, Records, StoreError, Versioned, WriteError};
use tokio_postgres::Row;

use crate::Postgres;
use crate::batch::Call;
use crate::database::Database;
use crate::error::QueryError;
use crate::rows::{Tuple, binary, bounded, bytes, column, millis, text, tuple};

const PRUNE_BATCH: usize = 1000;

pub(crate) struct Read {
    namespace: Vec<u8>,
    key: Vec<u8>,
    now: Option<i64>,
}

impl Call for Read {
    type Answer = Row;

    async fn make(db: &Database, reads: &[Self]) -> Result<Vec<Row>, QueryError> {
        // The subqueries hide the arrays' length, or the server would plan anew for each.
        const SQL: &str = "SELECT value, version
            FROM unnest((SELECT $1::bytea[]), (SELECT $2::bytea[])) WITH ORDINALITY AS wanted (namespace, key, place)
            LEFT JOIN LATERAL (
                SELECT value, version FROM records WHERE namespace = wanted.namespace AND key = wanted.key
                    AND coalesce(expires_at > now_ms($3), true) LIMIT 1
            ) AS found ON true
            ORDER BY place";
        let (namespaces, keys): (Vec<_>, Vec<_>) =
            reads.iter().map(|read| (&read.namespace, &read.key)).unzip();
        db.query(SQL, &[&namespaces, &keys, &reads.last().and_then(|read| read.now)]).await
    }
}

pub(crate) struct Write {
    /// In the order of their keys.
    rows: Vec<Tuple>,
    now: Option<i64>,
}

impl Call for Write {
    type Answer = bool;

    async fn make(db: &Database, writes: &[Self]) -> Result<Vec<bool>, QueryError> {
        const ALONE: &str = "SELECT write_records(now_ms($1), $2)";
        // In the order of their keys, as the function takes its locks.
        const EACH: &str = "SELECT is_done FROM (
                SELECT place, write_records(now_ms($1), ARRAY[w]) AS is_done FROM (
                    SELECT place, ($2::record_write[])[place] AS w
                    FROM generate_subscripts($2::record_write[], 1) AS place ORDER BY 2
                ) AS sorted
            ) AS made ORDER BY place";
        let rows = Vec::from_iter(writes.iter().flat_map(|write| &write.rows));
        let now = writes.last().and_then(|write| write.now);
        let answers =
            db.query(if writes.len() == 1 { ALONE } else { EACH }, &[&now, &rows]).await?;
        answers.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    fn size(&self) -> usize {
        self.rows.iter().map(Tuple::size).sum()
    }

    /// Writes of several records could not all take their locks in order.
    fn goes_with(&self, other: &Self) -> bool {
        self.rows.len() == 1 && other.rows.len() == 1
    }
}

#[async_trait]
impl Records for Postgres {
    async fn record(
        &self,
        namespace: &str,
        key: &str,
    ) -> Result<Option<Versioned<Bytes>>, StoreError> {
        let read = Read { namespace: bytes(namespace), key: bytes(key), now: self.given_time() };
        let row = self.batchers.record_reads.call(read).await?;
        column::<Option<i64>>(&row, 1)?.map(|_| record(&row)).transpose()
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        const SQL: &str = "SELECT value, version, key FROM records
            WHERE namespace = $1 AND key >= $2 AND key < $3
                AND (expires_at IS NULL OR expires_at > now_ms($4))
                AND position($6 IN key) > 0
            ORDER BY key LIMIT $5";
        // The next key after any is that key and a NUL, and no UTF-8 text holds the byte FF.
        let next = query.after.map(|after| after + "\0").unwrap_or_default();
        let from = bytes(next.max(query.prefix.clone()));
        let to = bytes(query.prefix);
        let namespace = bytes(query.namespace);
        let to = [to, vec![0xff]].concat();
        let read = |row: &Row| Ok((text(row, 2)?.to_owned(), record(row)?));
        let (limit, part) = (bounded(query.limit), bytes(query.containing));
        self.db.all(SQL, &[&namespace, &from, &to, &self.given_time(), &limit, &part], read).await
    }

    async fn write_records(&self, mut writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        writes.sort_by(|a, b| (&a.namespace, &a.key).cmp(&(&b.namespace, &b.key)));
        let rows = writes.into_iter().map(write_row).collect();
        let is_done =
            self.batchers.record_writes.call(Write { rows, now: self.given_time() }).await?;
        if is_done { Ok(()) } else { Err(WriteError::Conflict) }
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
