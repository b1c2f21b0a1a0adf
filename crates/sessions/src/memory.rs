use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use async_trait::async_trait;
use cheliped_store::{StoreError, Unique, Versioned, WriteError};
use parking_lot::Mutex;

use crate::{
    SessionKey, SessionPage, SessionQuery, SessionState, SessionStore, SessionWrite,
    TranscriptEntry,
};

/// A [`SessionStore`] in memory.
#[derive(Debug, Default)]
pub struct MemorySessions {
    rows: Mutex<HashMap<SessionKey, Row>>,
}

#[derive(Debug)]
struct Row {
    state: Versioned<SessionState>,
    transcript: Vec<TranscriptEntry>,
}

fn label(state: &Versioned<SessionState>) -> Option<&str> {
    state.value.entry.as_ref()?.label.as_deref()
}

#[async_trait]
impl SessionStore for MemorySessions {
    async fn session(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Versioned<SessionState>>, StoreError> {
        Ok(self.rows.lock().get(key).map(|row| row.state.clone()))
    }

    async fn write_session(&self, write: SessionWrite) -> Result<(), WriteError> {
        let mut rows = self.rows.lock();
        if rows.get(&write.key).map(|row| row.state.version) != write.expected {
            return Err(WriteError::Conflict);
        }
        if let Some(wanted) = write.next.as_ref().and_then(label) {
            let mut others = rows.iter().filter(|(key, _)| **key != write.key);
            if others.any(|(key, row)| {
                key.agent() == write.key.agent() && label(&row.state) == Some(wanted)
            }) {
                return Err(WriteError::Taken(Unique::Label));
            }
        }
        let kept = rows.remove(&write.key).filter(|_| !write.erase_transcript);
        if let Some(state) = write.next {
            let mut transcript = kept.map(|row| row.transcript).unwrap_or_default();
            transcript.extend(write.append);
            rows.insert(write.key, Row { state, transcript });
        }
        Ok(())
    }

    async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, StoreError> {
        let rows = self.rows.lock();
        let mut found: Vec<_> = rows
            .iter()
            .filter_map(|(key, row)| Some((key, row.state.value.entry.as_ref()?)))
            .filter(|(key, entry)| query.matches(key, entry))
            .collect();
        found.sort_by_key(|&(key, entry)| Reverse((entry.updated_at, key)));
        let page = found.iter().skip(query.offset).take(query.limit);
        let sessions = page.map(|&(key, entry)| (key.clone(), entry.clone())).collect();
        Ok(SessionPage::new(sessions, found.len()))
    }

    async fn transcript(
        &self,
        key: &SessionKey,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError> {
        let rows = self.rows.lock();
        let entries = rows.get(key).map_or(&[][..], |row| &row.transcript);
        let index = |seq| entries.partition_point(|entry| entry.seq < seq);
        Ok(entries.get(index(range.start)..index(range.end)).unwrap_or_default().to_vec())
    }
}
