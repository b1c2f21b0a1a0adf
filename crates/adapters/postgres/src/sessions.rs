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
use crate::rows::{
    Cell, Tuple, bounded, bytes, column, indexed, json, text, to_json, tuple, versioned,
};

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
fn list_statement(query: SessionQuery) -> (String, Vec<Cell>) {
    fn cell(value: Option<impl ToSql + Send + Sync + 'static>) -> Option<Cell> {
        Some(Box::new(value?))
    }
    let Tuple(mut values) = tuple![bounded(query.limit), bounded(query.offset)];
    let mut and = |condition: &str, value: Option<Cell>| {
        value.map_or_else(String::new, |value| {
            values.push(value);
            format!(" AND {}", condition.replace('?', &format!("${}", values.len())))
        })
    };
    let counted = [
        and("agent = ?", cell(query.agent.map(bytes))),
        and("archived = ?", cell(query.archived)),
        and("disposable = ?", cell(query.disposable)),
    ]
    .concat();
    let (first_key, end_key) = query.keys.map(|keys| (keys.start, keys.end)).unzip();
    let searched = [
        and("key >= ?", cell(first_key.map(bytes))),
        and("key < ?", cell(end_key.map(bytes))),
        and("session_id = ?", cell(query.session_id.map(indexed))),
        and("label = ?", cell(query.label.map(indexed))),
        and("spawned_by = ?", cell(query.spawned_by.map(|key| bytes(key.as_str())))),
        and("has_task = ?", cell(query.has_task)),
        and("position(? IN search) > 0", cell(query.search.map(bytes))),
        and("updated_at >= ?", cell(query.updated_since.map(|time| time.as_millis()))),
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

/// Without a state, the row that deletes the session.
pub(crate) fn row(
    key: &SessionKey,
    state: Option<&Versioned<SessionState>>,
) -> Result<Tuple, StoreError> {
    let entry = state.and_then(|state| state.value.entry.as_ref());
    Ok(tuple![
        bytes(key.as_str()),
        state.map(|state| i64::from(state.version)),
        bytes(key.agent()),
        key.is_disposable(),
        entry.map(|entry| entry.updated_at.as_millis()),
        entry.map(|entry| entry.archived_at.is_some()),
        entry.map(|entry| indexed(&entry.session_id)),
        entry.and_then(|entry| entry.label.as_ref()).map(indexed),
        entry.and_then(|entry| entry.spawned_by.as_ref()).map(|parent| bytes(parent.as_str())),
        entry.map(|entry| entry.task.is_some()),
        entry.map(|entry| bytes(SessionQuery::search_text(key, entry))),
        state.map(|state| to_json(&state.value)).transpose()?,
    ])
}

pub(crate) fn entry_row(key: &SessionKey, entry: &TranscriptEntry) -> Result<Tuple, StoreError> {
    Ok(tuple![bytes(key.as_str()), bounded(entry.seq), to_json(entry)?])
}
