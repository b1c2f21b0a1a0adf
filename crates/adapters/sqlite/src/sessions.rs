use std::ops::Range;

use async_trait::async_trait;
use cheliped_sessions::{
    SessionKey, SessionPage, SessionQuery, SessionState, SessionStore, SessionWrite,
    TranscriptEntry,
};
use cheliped_store::{StoreError, Unique, Version, Versioned, WriteError};
use rusqlite::{Connection, params};

use crate::rows::{Json, Rejected, Statements, bounded, json, versioned};
use crate::{Sqlite, listing};

#[async_trait]
impl SessionStore for Sqlite {
    async fn session(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Versioned<SessionState>>, StoreError> {
        let key = key.clone();
        self.lookups.read(move |db| read(db, &key)).await
    }

    async fn write_session(&self, change: SessionWrite) -> Result<(), WriteError> {
        self.writer.write_if(move |db| write(db, &change)).await
    }

    async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, StoreError> {
        self.scans.read(move |db| listing::page(db, query)).await
    }

    async fn transcript(
        &self,
        key: &SessionKey,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError> {
        const SQL: &str =
            "SELECT entry FROM transcripts WHERE session = ? AND seq >= ? AND seq < ? ORDER BY seq";
        let key = key.clone();
        self.lookups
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
    const FOUND: &str = "SELECT version, archived FROM sessions WHERE key = ?";
    let (version, was_archived) =
        db.one(FOUND, [key], |row| <(i64, Option<bool>)>::try_from(row))?.unzip();
    if version.map(Version::from) != change.expected {
        return Err(WriteError::Conflict.into());
    }
    let entry = change.next.as_ref().and_then(|next| next.value.entry.as_ref());
    recount(db, &change.key, was_archived.flatten(), entry.map(|it| it.archived_at.is_some()))?;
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

/// `before` and `after` say whether the session is archived, if it has an entry.
fn recount(
    db: &Connection,
    key: &SessionKey,
    before: Option<bool>,
    after: Option<bool>,
) -> rusqlite::Result<()> {
    const SQL: &str = "INSERT INTO session_counts VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET sessions = sessions + ?4";
    for (archived, change) in [(before, -1), (after, 1)] {
        if archived.is_some() && before != after {
            db.run(SQL, (key.agent(), key.is_disposable(), archived, change))?;
        }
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
    // SQLite rewrites the index entries of every column that is set, whether or not it changes.
    const USUAL: &str = "UPDATE sessions SET version = ?2, updated_at = ?5, state = ?12 WHERE key = ?1
        AND (archived, session_id, label, spawned_by, has_task, search) IS (?6, ?7, ?8, ?9, ?10, ?11)";
    const WHOLE: &str = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
        ON CONFLICT (key) DO UPDATE SET version = ?2, updated_at = ?5, archived = ?6,
            session_id = ?7, label = ?8, spawned_by = ?9, has_task = ?10, search = ?11, state = ?12";
    let row = params![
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
    ];
    if db.run(USUAL, row)? == 0 {
        db.run(WHOLE, row)?;
    }
    Ok(())
}
