//! The messages of a room that the bot heard and did not answer.

use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Records, StoreError, Table};
use cheliped_types::{Route, text};
use serde::{Deserialize, Serialize};

use crate::{Incoming, chat_key};

const MAX_NAME_CHARS: usize = 80;
const MAX_TEXT_CHARS: usize = 1000;
const MAX_MESSAGES: usize = 200;
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

/// A message in a room that was not addressed to the bot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overheard {
    /// The platform's id for the message.
    pub id: String,
    /// What the sender calls themselves, cut to 80 characters.
    pub from: String,
    /// The message's text, cut to 1,000 characters.
    pub text: String,
}

/// Keeps each room's unanswered messages as context for its next turn. A room's history expires a
/// week after its last change.
///
/// Every method fails only if the store does, and is safe to repeat.
#[derive(Debug, Clone)]
pub struct RoomHistory {
    rooms: Arc<Table<Vec<Overheard>>>,
}

impl RoomHistory {
    /// The histories that are kept in `records`.
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self { rooms: Arc::new(Table::new(records, "overheard").expiring(KEPT_FOR)) }
    }

    /// Adds `message` to the history of the room at `route`, unless it is there already or has no
    /// text. An edit replaces the original. Only the newest `limit` messages are kept, and never more than 200.
    pub async fn overhear(
        &self,
        route: &Route,
        message: &Incoming,
        limit: usize,
    ) -> Result<(), StoreError> {
        let said = Overheard {
            id: message.id.clone(),
            from: text::preview(&message.sender.name, MAX_NAME_CHARS),
            text: text::cut(&message.text, MAX_TEXT_CHARS),
        };
        self.edit(route, |history| {
            match history.iter_mut().find(|old| old.id == said.id) {
                Some(old) if message.edited.is_some() => *old = said.clone(),
                None if !said.text.is_empty() => history.push(said.clone()),
                _ => {}
            }
            history.drain(..history.len().saturating_sub(limit.min(MAX_MESSAGES)));
        })
        .await
    }

    /// The history of the room at `route`, oldest first.
    pub async fn read(&self, route: &Route) -> Result<Vec<Overheard>, StoreError> {
        Ok(self.rooms.get(&chat_key(route)).await?.unwrap_or_default())
    }

    /// Removes the messages that a turn has `seen`, and keeps those that came since.
    pub async fn forget(&self, route: &Route, seen: &[Overheard]) -> Result<(), StoreError> {
        self.edit(route, |history| history.retain(|said| !seen.contains(said))).await
    }

    /// Deletes the whole history of the room at `route`.
    pub async fn erase(&self, route: &Route) -> Result<(), StoreError> {
        self.rooms.remove(&chat_key(route)).await
    }

    async fn edit(
        &self,
        route: &Route,
        change: impl Fn(&mut Vec<Overheard>),
    ) -> Result<(), StoreError> {
        let apply = |stored: &mut Option<Vec<Overheard>>| {
            change(stored.get_or_insert_default());
            stored.take_if(|history| history.is_empty());
        };
        self.rooms.update(&chat_key(route), apply).await
    }
}
