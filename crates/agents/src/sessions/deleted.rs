//! Sessions that have been deleted and not erased. Their transcripts are still in the store, so
//! they stay on a list of their own.

use cheliped_sessions::{SessionEntry, SessionKey, SessionPage, SessionQuery};
use cheliped_store::{StoreError, Table};
use cheliped_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::Sessions;

/// The record of a deleted session. Its key is the session's.
#[derive(Serialize, Deserialize)]
struct Deleted {
    /// The session's last entry. A store's migration writes records without one.
    entry: Option<SessionEntry>,
}

impl Sessions {
    fn deleted(&self) -> Table<Deleted> {
        Table::new(self.store.clone(), "deleted-sessions")
    }

    /// Keeps the entry of `session`, which is about to be deleted.
    pub async fn remember_deleted(&self, session: &SessionKey) -> Result<(), StoreError> {
        let Some(entry) = self.entry(session).await? else { return Ok(()) };
        let entry = entry.busy(false);
        let keep = |stored: &mut _| *stored = Some(Deleted { entry: Some(entry.clone()) });
        self.deleted().update(session.as_str(), keep).await
    }

    /// The entry that `session` had when it was last deleted.
    pub(crate) async fn deleted_entry(
        &self,
        session: &SessionKey,
    ) -> Result<Option<SessionEntry>, StoreError> {
        Ok(self.deleted().get(session.as_str()).await?.and_then(|deleted| deleted.entry))
    }

    pub(crate) async fn forget_deleted(&self, session: &SessionKey) -> Result<(), StoreError> {
        self.deleted().remove(session.as_str()).await
    }

    /// Lists deleted sessions as a store lists the others. One that is in use again is left out.
    pub async fn list_deleted(&self, query: SessionQuery) -> Result<SessionPage, StoreError> {
        let mut found = Vec::new();
        for (key, deleted) in self.deleted().find(|_| true).await? {
            if query.keys.as_ref().is_some_and(|keys| !keys.contains(&key)) {
                continue;
            }
            let Ok(session) = key.parse::<SessionKey>() else { continue };
            let Some(state) = self.store.session(&session).await? else { continue };
            let entry = match deleted.entry {
                Some(entry) => entry,
                None => {
                    let at = self.last_written(&session, state.value.log.end).await?;
                    SessionEntry::new("", at, at, at)
                }
            };
            if state.value.entry.is_none() && query.matches(&session, &entry) {
                found.push((session, entry));
            }
        }
        found.sort_by(|a, b| (b.1.updated_at, &b.0).cmp(&(a.1.updated_at, &a.0)));
        let total = found.len();
        Ok(SessionPage::new(
            found.into_iter().skip(query.offset).take(query.limit).collect(),
            total,
        ))
    }

    /// The sessions under the [group key](SessionKey::members) `group`, and then its deleted ones.
    pub async fn members(
        &self,
        group: &SessionKey,
    ) -> Result<Vec<(SessionKey, SessionEntry)>, StoreError> {
        let mut query = SessionQuery::first(usize::MAX);
        query.keys = Some(group.members().unwrap_or_default());
        let mut members = self.store.list_sessions(query.clone()).await?.sessions;
        members.extend(self.list_deleted(query).await?.sessions);
        // A store that does not know of ranges must not widen an erase or an export.
        members.retain(|(key, _)| group.includes(key));
        Ok(members)
    }

    async fn last_written(&self, session: &SessionKey, end: u64) -> Result<Timestamp, StoreError> {
        let last = self.store.transcript(session, end.saturating_sub(1)..end).await?.pop();
        Ok(last.map(|entry| entry.at).unwrap_or_default())
    }
}
