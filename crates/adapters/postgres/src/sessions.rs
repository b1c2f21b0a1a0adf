use std::ops::Range;

use async_trait::async_trait;
use cheliped_admission::{Commit, RunStore};
use cheliped_sessions::{
    SessionKey, SessionPage, SessionQuery, SessionState, SessionStore, SessionWrite,
    TranscriptEntry,
};
use cheliped_store::{StoreError, Versioned, WriteError};
use tokio_postgres::types::ToSql;

use crate::Postgres;
use crate::rows::{bounded, bytes, column, indexed, json, text, versioned};

type Param = Box<dyn ToSql + Send + Sync>;

#[async_trait]
impl SessionStore for Postgres {
    async fn session(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Versioned<SessionState>>, StoreError> {
        const SQL: &str = "SELECT state, version FROM sessions WHERE key = $1";
        self.db.one(SQL, &[&bytes(key.as_str())], versioned).await
    }

    async fn write_session(&self, write: SessionWrite) -> Result<(), WriteError> {
        self.commit(Commit::new(write)).await
    }

    async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, StoreError> {
        let (sql, values) = list_statement(query);
        let params: Vec<_> = values.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect();
        let mut page = SessionPage::new(Vec::new(), 0);
        for row in &self.db.query(&sql, &params).await? {
            page.total = column::<i64>(row, 2)?.try_into().unwrap_or(0);
            // An empty page is one row with only the total.
            if column::<Option<&[u8]>>(row, 1)?.is_some()
                && let Some(entry) = json::<SessionState>(row)?.entry
            {
                page.sessions.push((key(text(row, 1)?)?, entry));
            }
        }
        Ok(page)
    }

    async fn transcript(
        &self,
        key: &SessionKey,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError> {
        const SQL: &str = "SELECT entry FROM transcripts
            WHERE session = $1 AND seq >= $2 AND seq < $3 ORDER BY seq";
        let start = bounded(range.start);
        let end = bounded(range.end);
        self.db.all(SQL, &[&bytes(key.as_str()), &start, &end], json).await
    }
}

/// Only the conditions that are set are in the statement, so that each choice gets its own plan.
fn list_statement(query: SessionQuery) -> (String, Vec<Param>) {
    fn param(value: Option<impl ToSql + Send + Sync + 'static>) -> Option<Param> {
        Some(Box::new(value?))
    }
    let mut values: Vec<Param> =
        vec![Box::new(bounded(query.limit)), Box::new(bounded(query.offset))];
    let mut and = |condition: &str, value: Option<Param>| {
        value.map_or_else(String::new, |value| {
            values.push(value);
            format!(" AND {}", condition.replace('?', &format!("${}", values.len())))
        })
    };
    let counted = [
        and("agent = ?", param(query.agent.map(bytes))),
        and("archived = ?", param(query.archived)),
        and("disposable = ?", param(query.disposable)),
    ]
    .concat();
    let (first_key, end_key) = query.keys.map(|keys| (keys.start, keys.end)).unzip();
    let searched = [
        and("key >= ?", param(first_key.map(bytes))),
        and("key < ?", param(end_key.map(bytes))),
        and("session_id = ?", param(query.session_id.map(indexed))),
        and("label = ?", param(query.label.map(indexed))),
        and("spawned_by = ?", param(query.spawned_by.map(|key| bytes(key.as_str())))),
        and("has_task = ?", param(query.has_task)),
        and("position(? IN search) > 0", param(query.search.map(bytes))),
        and("updated_at >= ?", param(query.updated_since.map(|time| time.as_millis()))),
    ]
    .concat();
    values.push(Box::new(query.exclude.iter().map(bytes).collect::<Vec<_>>()));
    let excluded = format!("${}::bytea[]", values.len());

    let listed = format!("FROM sessions WHERE updated_at IS NOT NULL{counted}");
    let from = format!(
        "{listed}{searched} AND substr(key, length('agent::') + length(agent) + 1) <> ALL ({excluded})"
    );
    let total = if searched.is_empty() {
        format!(
            "SELECT (SELECT coalesce(sum(sessions), 0)::bigint FROM session_counts WHERE true{counted})
                - count(*) AS total {listed} AND key = ANY (ARRAY(
                    SELECT 'agent:'::bytea || agent || ':'::bytea || rest
                    FROM (SELECT DISTINCT agent FROM session_counts) AS agents, unnest({excluded}) AS rest))"
        )
    } else {
        format!("SELECT count(*) AS total {from}")
    };
    const ORDER: &str = "ORDER BY updated_at DESC, key DESC";
    let sql = format!(
        "SELECT state, key, total FROM ({total}) AS counted
        LEFT JOIN LATERAL (
            SELECT state, key, updated_at {from} {ORDER} LIMIT least($1, greatest(total - $2, 0)) OFFSET $2
        ) AS page ON true
        {ORDER}"
    );
    (sql, values)
}

pub(crate) fn key(stored: &str) -> Result<SessionKey, StoreError> {
    Ok(serde_json::from_value(stored.into())?)
}
