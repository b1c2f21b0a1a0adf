//! One conversation of one user, or of the owner.

mod append;
mod fork;
mod party;
mod submit;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use cheliped_admission::files;
use cheliped_agents::{Error, Missing};
use cheliped_sessions::{SessionEntry, SessionKey};
use cheliped_types::{Timestamp, Usage};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::append::History;
use self::party::{Checked, Party};
use self::submit::Rewind;
use crate::Node;
use crate::message::page_size;
use crate::scope::Scope;
use crate::{Input, Message, Page, PendingInput, ReplyError, RunHandle};

/// The handle for one conversation of one user, or of the [owner](crate::Owner). Clones are cheap.
///
/// A conversation answers its inputs one at a time, in order, each with a run of its own.
///
/// Every method fails as [`Error::InvalidId`] if an id is not one, and as [`Error::Store`] if the store
/// fails. Those that read the conversation fail as [`Error::NotFound`] if it has not begun.
#[derive(Clone)]
pub struct Conversation {
    node: Arc<dyn Node>,
    party: Party,
    id: String,
}

/// What is known of a conversation without reading it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConversationInfo {
    /// The application's id for the conversation.
    pub id: String,
    /// When the conversation began.
    pub created_at: Timestamp,
    /// When the conversation last changed.
    pub updated_at: Timestamp,
    /// True if the conversation has a run that has not ended.
    pub is_busy: bool,
    /// What the conversation's runs have used.
    pub usage: Usage,
}

impl ConversationInfo {
    pub(crate) fn of(entry: &SessionEntry) -> Option<Self> {
        Some(Self {
            id: entry.conversation.clone()?,
            created_at: entry.created_at,
            updated_at: entry.updated_at,
            is_busy: entry.busy,
            usage: entry.usage,
        })
    }
}

impl Conversation {
    pub(crate) fn new(scope: Scope, id: &str) -> Self {
        Self { node: scope.node.clone(), party: Party::User(scope), id: id.into() }
    }

    pub(crate) fn of_owner(
        node: Arc<dyn Node>,
        id: &str,
        session: SessionKey,
        spelled: SessionKey,
    ) -> Self {
        Self { node, party: Party::Owner { session, spelled }, id: id.into() }
    }

    /// The key of the conversation's session.
    pub fn session(&self) -> Result<SessionKey, Error> {
        Ok(self.checked()?.session)
    }

    /// The application's id for the conversation.
    pub fn id(&self) -> &str {
        &self.id
    }

    fn checked(&self) -> Result<Checked<'_>, Error> {
        self.party.check(&self.id)
    }

    /// Stores `input` as the conversation's next turn. Once this has returned, the run survives a crash.
    ///
    /// If the future is dropped, the run may or may not have been stored. With a [key](Input::key) it
    /// is safe to send the input again.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::KeyConflict`] if the key was used for another input, as [`Error::Invalid`] or
    /// [`Error::Context`] for a wrong input, as [`Error::UnknownTenant`] if the user has no agent, and
    /// as [`Error::QueueFull`] or [`Error::Overloaded`] if there is no room.
    pub async fn send(&self, input: impl Into<Input>) -> Result<RunHandle, Error> {
        self.submit(input.into(), Rewind::No).await
    }

    /// Sends `input`, and waits for an answer that is a `T`. This is short for [`Input::output`],
    /// [`send`](Self::send) and [`RunHandle::output`].
    ///
    /// # Errors
    ///
    /// Fails as those do.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        input: impl Into<Input>,
    ) -> Result<T, ReplyError> {
        self.send(input.into().output::<T>()).await?.output().await
    }

    /// Up to `limit` messages, oldest first. Pass `None` for the newest page, and its
    /// [`next`](Page::next) for the one before.
    pub async fn history(&self, before: Option<u64>, limit: usize) -> Result<Page<Message>, Error> {
        let checked = self.checked()?;
        let sessions = self.node.services().sessions.clone();
        let log = checked.state(&sessions).await?.log;
        let limit = page_size(limit);
        let mut end = before.unwrap_or(log.end).clamp(log.start, log.end);
        let mut items = Vec::new();
        while end > log.start && items.len() < limit {
            let start = end.saturating_sub((limit - items.len()) as u64).max(log.start);
            let entries = sessions.store.transcript(&checked.session, start..end).await?;
            items.splice(
                ..0,
                entries.into_iter().filter_map(|it| checked.shown(it)).filter_map(Message::of),
            );
            end = start;
        }
        Ok(Page { items, next: (end > log.start).then_some(end) })
    }

    /// The inputs whose runs have not ended, in the order in which they are answered. One that has not
    /// started is not in the [`history`](Self::history) yet.
    pub async fn pending(&self) -> Result<Vec<PendingInput>, Error> {
        let session = self.checked()?.session;
        let snapshot = self.node.services().sessions.store.snapshot(&session).await?;
        Ok(snapshot.runs.iter().filter_map(PendingInput::of).collect())
    }

    /// The contents of one of the conversation's [files](Message::files), by its `blob`.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if the conversation has no such file.
    pub async fn file(&self, blob: &str) -> Result<Bytes, Error> {
        let session = self.checked()?.session;
        let store = self.node.services().sessions.store.clone();
        let is_own = files::belongs_to(&*store, &session, blob).await?;
        let bytes = if is_own { store.blob(blob).await? } else { None };
        bytes.ok_or(Error::NotFound(Missing::File))
    }

    /// Stops the conversation's runs, and erases it with its files, its sub-agents and its jobs. The
    /// user's memory and their other conversations stay. Erasing one that is not there is harmless.
    ///
    /// # Errors
    ///
    /// As [`User::erase`](crate::User::erase).
    pub async fn erase(&self) -> Result<(), Error> {
        let session = self.checked()?.session;
        Box::pin(self.node.services().eraser.erase(&session, |_| Ok(()))).await.map(drop)
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Conversation").field(&self.party).field(&self.id).finish()
    }
}
