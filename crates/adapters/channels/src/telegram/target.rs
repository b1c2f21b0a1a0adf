//! Chats and topics, as people write them and as the Bot API takes them.

use std::fmt;
use std::str::FromStr;

use cheliped_delivery::{InvalidTarget, SendError, Target};
use cheliped_types::Route;
use serde::Serialize;

/// The topic that every forum starts with.
pub(super) const GENERAL_TOPIC: u64 = 1;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum ChatId {
    /// Positive for a person, negative for a room.
    Number(i64),
    /// A public room's, with its `@`.
    Name(String),
}

pub(super) struct Destination {
    pub(super) chat: ChatId,
    pub(super) topic: Option<u64>,
}

impl Destination {
    pub(super) fn of(route: &Route) -> Result<Self, SendError> {
        let refuse = |error| SendError::Permanent(format!("no such Telegram chat: {error}"));
        let mut place: Self = route.to.as_deref().unwrap_or_default().parse().map_err(refuse)?;
        if let Some(thread) = &route.thread_id {
            place.topic = Some(thread.parse().map_err(|_| refuse(invalid()))?);
        }
        Ok(place)
    }

    /// The topic for a message. Telegram refuses one that names a forum's General topic.
    pub(super) fn message_topic(&self) -> Option<u64> {
        let is_person = matches!(self.chat, ChatId::Number(1..));
        self.topic.filter(|&topic| is_person || topic != GENERAL_TOPIC)
    }
}

impl FromStr for Destination {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        let text = text.trim().to_ascii_lowercase();
        let rest = without(without(&text, ["telegram:", "tg:"]), ["group:", "user:"]);
        let (chat, topic) = match rest.split_once(":topic:") {
            Some((chat, topic)) => (chat, Some(topic.parse().map_err(|_| invalid())?)),
            None => (rest, None),
        };
        let chat = match chat.strip_prefix('@') {
            Some(name) if is_username(name) => ChatId::Name(chat.into()),
            _ => ChatId::Number(chat.parse().map_err(|_| invalid())?),
        };
        Ok(Self { chat, topic })
    }
}

impl From<Destination> for Target {
    fn from(place: Destination) -> Self {
        Self::new(place.chat.to_string()).thread(place.topic.map(|topic| topic.to_string()))
    }
}

impl fmt::Display for ChatId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

fn without<'a>(text: &'a str, prefixes: [&str; 2]) -> &'a str {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text)
}

fn is_username(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn invalid() -> InvalidTarget {
    InvalidTarget::expected("a chat id or @name, with or without :topic:<id>")
}
