use std::ops::Range;

use async_trait::async_trait;
use cheliped_store::{StoreError, Version, Versioned, WriteError};
use cheliped_types::Timestamp;

use crate::{SessionEntry, SessionKey, SessionState, TranscriptEntry};

/// Where sessions and their transcripts are kept.
#[async_trait]
pub trait SessionStore: Send + Sync + 'static {
    /// The state under `key`.
    async fn session(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Versioned<SessionState>>, StoreError>;

    /// Applies all of `write` durably, or none of it.
    ///
    /// # Errors
    ///
    /// [`Conflict`](WriteError::Conflict) if the session does not have the expected version, and
    /// [`Taken`](WriteError::Taken) if another session of the same agent has the label.
    async fn write_session(&self, write: SessionWrite) -> Result<(), WriteError>;

    /// The sessions that have an entry and match `query`: the most recently updated first, and
    /// among equals in falling order of their keys.
    async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, StoreError>;

    /// The entries of the session's transcript whose positions are in `range`, in order.
    async fn transcript(
        &self,
        key: &SessionKey,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError>;
}

/// A conditional change to one session, made by a [`SessionDraft`](crate::SessionDraft).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SessionWrite {
    /// The session.
    pub key: SessionKey,
    /// The version that its state must have; `None` if it must be absent.
    pub expected: Option<Version>,
    /// The session's next state; `None` deletes the state.
    pub next: Option<Versioned<SessionState>>,
    /// Whether to delete the stored transcript first.
    pub erase_transcript: bool,
    /// The entries to add to the transcript.
    pub append: Vec<TranscriptEntry>,
}

/// Which sessions to list. Every condition that is set must hold.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SessionQuery {
    /// The agent's id.
    pub agent: Option<String>,
    /// The range in which the key lies, by the order of bytes.
    pub keys: Option<Range<String>>,
    /// The current conversation's id.
    pub session_id: Option<String>,
    /// The whole label.
    pub label: Option<String>,
    /// The parent session.
    pub spawned_by: Option<SessionKey>,
    /// Whether the session owes its parent a [result](SessionEntry#structfield.task).
    pub has_task: Option<bool>,
    /// Part of the [`search_text`](Self::search_text), in lower case.
    pub search: Option<String>,
    /// The earliest time of the last update.
    pub updated_since: Option<Timestamp>,
    /// Whether the session is archived.
    pub archived: Option<bool>,
    /// Whether its key is [disposable](SessionKey::is_disposable).
    pub disposable: Option<bool>,
    /// Values that the [rest](SessionKey::rest) of its key must not have.
    pub exclude: Vec<String>,
    /// How many matches to skip.
    pub offset: usize,
    /// The most to return.
    pub limit: usize,
}

impl SessionQuery {
    /// The first `limit` of all sessions.
    pub fn first(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// The text of a session that [`search`](Self::search) looks in.
    pub fn search_text(key: &SessionKey, entry: &SessionEntry) -> String {
        format!("{key}\n{}", entry.label.as_deref().unwrap_or_default()).to_lowercase()
    }

    /// Whether a session meets the conditions.
    pub fn matches(&self, key: &SessionKey, entry: &SessionEntry) -> bool {
        self.agent.as_ref().is_none_or(|agent| agent == key.agent())
            && self
                .keys
                .as_ref()
                .is_none_or(|keys| (&*keys.start..&*keys.end).contains(&key.as_str()))
            && self.session_id.as_ref().is_none_or(|id| *id == entry.session_id)
            && (self.label.is_none() || self.label == entry.label)
            && (self.spawned_by.is_none() || self.spawned_by == entry.spawned_by)
            && self.has_task.is_none_or(|has_task| has_task == entry.task.is_some())
            && self.search.as_ref().is_none_or(|text| Self::search_text(key, entry).contains(text))
            && self.updated_since.is_none_or(|since| entry.updated_at >= since)
            && self.archived.is_none_or(|archived| archived == entry.archived_at.is_some())
            && self.disposable.is_none_or(|disposable| disposable == key.is_disposable())
            && !self.exclude.iter().any(|rest| rest == key.rest())
    }
}

/// One page of a list of sessions.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SessionPage {
    /// The sessions on this page.
    pub sessions: Vec<(SessionKey, SessionEntry)>,
    /// How many match, on all pages.
    pub total: usize,
}

impl SessionPage {
    /// A page of a list of `total` sessions.
    pub fn new(sessions: Vec<(SessionKey, SessionEntry)>, total: usize) -> Self {
        Self { sessions, total }
    }
}
