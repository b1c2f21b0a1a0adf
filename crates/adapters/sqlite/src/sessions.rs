use std::ops::Range;

use async_trait::async_trait;
use cheliped_protocol::Timestamp;
use cheliped_sessions::{
    SessionKey, SessionPage, SessionQuery, SessionState, SessionStore, SessionWrite,
    TranscriptEntry,
};
use cheliped_store::{StoreError, Unique, Version, Versioned, WriteError};
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params, params_from_iter};

use crate::Sqlite;
use crate::rows::{Json, Rejected, Statements, bounded, json, versioned};

#[async_trait]
impl SessionStore for Sqlite {
    async fn session(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Versioned<SessionState>>, StoreError> {
        let key = key.clone();
        self.readers.read(move |db| read(db, &key)).await
    }

    async fn write_session(&self, change: SessionWrite) -> Result<(), WriteError> {
        self.writer.write_if(move |db| write(db, &change)).await
    }

    async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, StoreError> {
        self.readers.read(move |db| list(db, query)).await
    }

    async fn transcript(
        &self,
        key: &SessionKey,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError> {
        const SQL: &str =
            "SELECT entry FROM transcripts WHERE session = ? AND seq >= ? AND seq < ? ORDER BY seq";
        let key = key.clone();
        self.readers
            .read(move |db| {
                db.all(SQL, (key.as_str(), bounded(range.start), bounded(range.end)), json)
            })
            .await
    }
}

pub(crate) fn read(
    db: &Connection,
    key: &SessionKey,
) -> rusqlite::Result<Option<Versioned<SessionState>>> {
    db.one("SELECT state, version FROM sessions WHERE key = ?", [key.as_str()], versioned)
}

pub(crate) fn write(db: &Connection, change: &SessionWrite) -> Result<(), Rejected> {
    let key = change.key.as_str();
    let found =
        db.one("SELECT version FROM sessions WHERE key = ?", [key], |row| row.get::<_, i64>(0))?;
    if found.map(Version::from) != change.expected {
        return Err(WriteError::Conflict.into());
    }
    match &change.next {
        Some(next) => put(db, &change.key, next)?,
        None => _ = db.run("DELETE FROM sessions WHERE key = ?", [key])?,
    }
    if change.erase_transcript {
        db.run("DELETE FROM transcripts WHERE session = ?", [key])?;
    }
    for entry in &change.append {
        db.run("INSERT INTO transcripts VALUES (?, ?, ?)", (key, entry.seq, Json(entry)))?;
    }
    Ok(())
}

fn put(db: &Connection, key: &SessionKey, state: &Versioned<SessionState>) -> Result<(), Rejected> {
    let entry = state.value.entry.as_ref();
    let label = entry.and_then(|entry| entry.label.as_deref());
    const HOLDER: &str = "SELECT 1 FROM sessions WHERE agent = ? AND label = ? AND key <> ?";
    if label.is_some() && db.one(HOLDER, (key.agent(), label, key.as_str()), |_| Ok(()))?.is_some()
    {
        return Err(WriteError::Taken(Unique::Label).into());
    }
    db.run(
        "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
         ON CONFLICT (key) DO UPDATE SET version = ?2, updated_at = ?5, archived = ?6,
             session_id = ?7, label = ?8, spawned_by = ?9, has_task = ?10, search = ?11, state = ?12",
        params![
            key.as_str(),
            i64::from(state.version),
            key.agent(),
            key.is_disposable(),
            entry.map(|entry| entry.updated_at.as_millis()),
            entry.map(|entry| entry.archived_at.is_some()),
            entry.map(|entry| &entry.session_id),
            label,
            entry.and_then(|entry| entry.spawned_by.as_ref()).map(SessionKey::as_str),
            entry.map(|entry| entry.task.is_some()),
            entry.map(|entry| SessionQuery::search_text(key, entry)),
            Json(&state.value),
        ],
    )?;
    Ok(())
}

fn list(db: &Connection, query: SessionQuery) -> rusqlite::Result<SessionPage> {
    let conditions = [
        (" AND agent = ?", query.agent.map(Value::from)),
        (" AND session_id = ?", query.session_id.map(Value::from)),
        (" AND label = ?", query.label.map(Value::from)),
        (" AND spawned_by = ?", query.spawned_by.map(|key| key.to_string().into())),
        (" AND has_task = ?", query.has_task.map(Value::from)),
        (" AND instr(search, ?)", query.search.map(Value::from)),
        (" AND updated_at >= ?", query.updated_since.map(Timestamp::as_millis).map(Value::from)),
        (" AND archived = ?", query.archived.map(Value::from)),
        (" AND disposable = ?", query.disposable.map(Value::from)),
    ];
    let excluded = query
        .exclude
        .into_iter()
        .map(|rest| (" AND key <> 'agent:' || agent || ':' || ?", rest.into()));
    let set = conditions.into_iter().filter_map(|(sql, value)| Some((sql, value?)));
    let (filter, mut values): (String, Vec<Value>) = set.chain(excluded).unzip();
    let from = format!("FROM sessions WHERE updated_at IS NOT NULL{filter}");

    let total =
        db.one(&format!("SELECT count(*) {from}"), params_from_iter(&values), |row| row.get(0))?;
    values.extend([query.limit, query.offset].map(|number| Value::from(bounded(number))));
    let page = format!(
        "SELECT state, json_quote(key) {from} ORDER BY updated_at DESC, key DESC LIMIT ? OFFSET ?"
    );
    let session = |row: &Row<'_>| {
        let Json(key) = row.get(1)?;
        Ok(json::<SessionState>(row)?.entry.map(|entry| (key, entry)))
    };
    let sessions = db.all(&page, params_from_iter(&values), session)?;
    Ok(SessionPage::new(sessions.into_iter().flatten().collect(), total.unwrap_or(0)))
}
