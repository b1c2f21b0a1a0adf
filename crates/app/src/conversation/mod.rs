//! One conversation of one user.

mod append;
mod fork;
mod submit;

use bytes::Bytes;
use cheliped_admission::{Draft, files};
use cheliped_agents::{Error, Missing, Sessions, check_open};
use cheliped_sessions::{SessionEntry, SessionKey, SessionState};
use cheliped_types::{Principal, TenantUser, Timestamp, Usage};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::append::History;
use self::submit::Rewind;
use crate::message::{for_user, page_size};
use crate::scope::{self, Scope};
use crate::{Input, Message, Page, PendingInput, ReplyError, RunHandle};

/// The handle for one conversation of one user. Clones are cheap.
///
/// A conversation answers its inputs one at a time, in order, each with a run of its own.
///
/// Every method fails as [`Error::InvalidId`] if an id is not one, and as [`Error::Store`] if the store
/// fails. Those that read the conversation fail as [`Error::NotFound`] if it has not begun.
#[derive(Debug, Clone)]
pub struct Conversation {
    scope: Scope,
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

/// A conversation whose ids have been checked.
struct Checked<'a> {
    id: &'a str,
    user: TenantUser,
    session: SessionKey,
}

impl Checked<'_> {
    fn principal(&self) -> Principal {
        Principal::User(self.user.clone().into())
    }

    /// Begins the conversation if need be.
    fn open(&self, draft: &mut Draft) -> Result<(), Error> {
        check_open(draft.session())?;
        let entry = draft.session_mut().entry_mut();
        entry.principal = Some(self.principal());
        entry.conversation = Some(self.id.into());
        Ok(())
    }

    async fn state(&self, sessions: &Sessions) -> Result<SessionState, Error> {
        let state = sessions.store.session(&self.session).await?.map(|state| state.value);
        state.filter(|state| state.entry.is_some()).ok_or(Error::NotFound(Missing::Conversation))
    }
}

impl Conversation {
    pub(crate) fn new(scope: Scope, id: &str) -> Self {
        Self { scope, id: id.into() }
    }

    /// The application's id for the conversation.
    pub fn id(&self) -> &str {
        &self.id
    }

    fn checked(&self) -> Result<Checked<'_>, Error> {
        let user = self.scope.user()?;
        let id = scope::id("the conversation's id", &self.id)?;
        Ok(Checked { session: SessionKey::of_conversation(&user, id), id, user })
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
        let sessions = self.scope.node.services().sessions.clone();
        let log = checked.state(&sessions).await?.log;
        let limit = page_size(limit);
        let mut end = before.unwrap_or(log.end).clamp(log.start, log.end);
        let mut items = Vec::new();
        while end > log.start && items.len() < limit {
            let start = end.saturating_sub((limit - items.len()) as u64).max(log.start);
            let entries = sessions.store.transcript(&checked.session, start..end).await?;
            items.splice(..0, entries.into_iter().filter_map(for_user).filter_map(Message::of));
            end = start;
        }
        Ok(Page { items, next: (end > log.start).then_some(end) })
    }

    /// The inputs whose runs have not ended, in the order in which they are answered. One that has not
    /// started is not in the [`history`](Self::history) yet.
    pub async fn pending(&self) -> Result<Vec<PendingInput>, Error> {
        let session = self.checked()?.session;
        let snapshot = self.scope.node.services().sessions.store.snapshot(&session).await?;
        Ok(snapshot.runs.iter().filter_map(PendingInput::of).collect())
    }

    /// The contents of one of the conversation's [files](Message::files), by its `blob`.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if the conversation has no such file.
    pub async fn file(&self, blob: &str) -> Result<Bytes, Error> {
        let session = self.checked()?.session;
        let store = self.scope.node.services().sessions.store.clone();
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
        Box::pin(self.scope.node.services().eraser.erase(&session, |_| Ok(()))).await.map(drop)
    }
}
