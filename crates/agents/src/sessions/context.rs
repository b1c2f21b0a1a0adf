//! One session's conversation, for a run in another.

use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::{Message, Note, Principal, RunKey, UserMessage};

use super::Sessions;

const MAX_ENTRIES: u64 = 1000;

impl Sessions {
    /// The newest part of what the model of `reader`, a run of `principal`, would see in `session`.
    pub(crate) async fn context_for(
        &self,
        session: &SessionKey,
        reader: &RunKey,
        principal: &Principal,
    ) -> Result<Vec<Message>, StoreError> {
        let state = self.store.session(session).await?;
        let range = state.map(|state| state.value.log.context()).unwrap_or_default();
        let start = range.start.max(range.end.saturating_sub(MAX_ENTRIES));
        let entries = self.store.transcript(session, start..range.end).await?;
        let mut summary = None;
        let mut messages = Vec::new();
        let entries = entries.into_iter().filter_map(|entry| entry.as_seen_by(principal, reader));
        for entry in entries.filter(|entry| entry.is_context_for(reader)) {
            match entry.message {
                Message::Note(Note::Compaction { summary: text, .. }) => {
                    summary = Some(Message::User(UserMessage::new(text)))
                }
                Message::Note(_) => {}
                // The files belong to their session, and would be deleted with either.
                Message::User(input) => messages.push(Message::User(input.attachments([]))),
                message => messages.push(message),
            }
        }
        messages.splice(..0, summary);
        Ok(messages)
    }
}
