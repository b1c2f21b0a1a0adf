//! Forking a conversation.

use cheliped_admission::{Draft, files};
use cheliped_agents::{Error, Missing, SessionChange, Sessions};
use cheliped_sessions::SessionKey;
use cheliped_types::{Attachment, Message};

use super::Conversation;
use super::Party;
use crate::Owner;

impl Conversation {
    /// Begins the same party's conversation `id` with a copy of this one, up to and including the message
    /// `at`. The two then share nothing, so either can be erased.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if there is no such message, and as [`Error::ConversationExists`] if
    /// the conversation `id` has begun.
    pub async fn fork(&self, at: u64, id: &str) -> Result<Self, Error> {
        let fork = match &self.party {
            Party::User(scope) => Self::new(scope.clone(), id),
            Party::Owner { session, .. } => {
                let kind = session.rest().split_once(':').map_or("fork", |(kind, _)| kind);
                Owner::new(self.node.clone()).agent(session.agent()).conversation(kind, id).await?
            }
        };
        let (from, to) = (self.checked()?, fork.checked()?);
        let sessions = self.node.services().sessions.clone();
        let log = from.state(&sessions).await?.log;
        let entries =
            sessions.store.transcript(&from.session, log.start..at.saturating_add(1)).await?;
        // The notes name positions and paths of this conversation, and the fork writes its own.
        let mut entries = Vec::from_iter(entries.into_iter().filter_map(|it| from.shown(it)));
        entries.retain(|entry| entry.audience.includes_people());
        if entries.last().is_none_or(|last| last.seq != at) {
            return Err(Error::NotFound(Missing::Message));
        }
        if sessions.entry(&to.session).await?.is_some() {
            return Err(Error::ConversationExists);
        }
        for entry in &mut entries {
            let files: Vec<_> = match &mut entry.message {
                Message::User(input) => input.attachments.iter_mut().collect(),
                Message::ToolResult(result) => {
                    result.images.iter_mut().chain(&mut result.files).collect()
                }
                Message::Assistant(response) => {
                    // It counts where it was written.
                    response.usage = Default::default();
                    continue;
                }
                _ => continue,
            };
            for file in files {
                copy(&sessions, file, &to.session).await?;
            }
        }
        let write = |draft: &mut Draft| {
            if draft.session().entry().is_some() {
                return Err(Error::ConversationExists);
            }
            to.open(draft)?;
            let principal = to.principal();
            for entry in &entries {
                draft.session_mut().append_for(
                    Some(&principal),
                    None,
                    entry.audience,
                    entry.message.clone(),
                );
            }
            Ok(())
        };
        sessions.ledger.transact(&to.session, write).await?;
        sessions.changed(&to.session, SessionChange::Create);
        Ok(fork.clone())
    }
}

/// A file goes with its session, so the fork needs its own.
async fn copy(sessions: &Sessions, file: &mut Attachment, to: &SessionKey) -> Result<(), Error> {
    let original = std::mem::replace(&mut file.blob, format!("inbound/{}", uuid::Uuid::new_v4()));
    if let Some(bytes) = sessions.store.blob(&original).await? {
        files::put_attachment(&sessions.store, to, &file.blob, bytes, sessions.now()).await?;
    }
    Ok(())
}
