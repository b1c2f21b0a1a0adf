//! From Telegram's updates to the inbox.

use std::time::Duration;

use cheliped_delivery::{Inbox, InboxError, Incoming};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::address::Bot;
use super::api::Api;
use super::message::{Message, User};
use crate::transport::parse;

/// The kinds of update that are read here.
pub(super) const ALLOWED_UPDATES: [&str; 3] = ["message", "edited_message", "callback_query"];
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Update {
    message: Option<Box<RawValue>>,
    edited_message: Option<Box<RawValue>>,
    callback_query: Option<Press>,
}

#[derive(Deserialize)]
struct Press {
    id: String,
    from: User,
    message: Option<Message>,
    data: Option<String>,
}

/// What an update means for the inbox.
pub(super) enum Event {
    Message(Incoming),
    /// The press of a button, with the id of its query.
    Press(Incoming, String),
    /// A group has become a supergroup.
    Moved {
        from: String,
        to: String,
    },
}

impl Event {
    /// The event in the JSON of `update`, if it has one for `bot`. What cannot be read is logged.
    pub(super) fn read(update: &[u8], bot: &Bot) -> Option<Self> {
        let event = parse(update).and_then(|update: Update| update.event(bot));
        event
            .inspect_err(
                |error| tracing::warn!(%error, "passed over an unreadable Telegram update"),
            )
            .ok()?
    }

    /// The chat whose order the event keeps.
    pub(super) fn chat(&self) -> &str {
        match self {
            Self::Message(message) | Self::Press(message, _) => &message.reply_to.to,
            Self::Moved { to, .. } => to,
        }
    }

    pub(super) async fn hand_in(self, api: &Api, inbox: &dyn Inbox) -> Result<(), InboxError> {
        match self {
            Self::Message(message) => inbox.accept(message).await,
            Self::Moved { from, to } => inbox.room_moved(&from, &to).await,
            Self::Press(message, query) => {
                inbox.accept(message).await?;
                // This only stops the button's spinner.
                let params = json!({ "callback_query_id": query });
                let _ =
                    timeout(ANSWER_TIMEOUT, api.call::<IgnoredAny>("answerCallbackQuery", &params))
                        .await;
                Ok(())
            }
        }
    }
}

impl Update {
    fn event(self, bot: &Bot) -> serde_json::Result<Option<Event>> {
        if let Some(Press { id, from, message: Some(message), data: Some(data) }) =
            self.callback_query
        {
            return Ok(Some(Event::Press(message.pressed(&from, data, bot), id)));
        }
        let is_edit = self.edited_message.is_some();
        let Some(json) = self.message.or(self.edited_message) else { return Ok(None) };
        let message: Message = serde_json::from_str(json.get())?;
        Ok(match message.migration() {
            Some((from, to)) => Some(Event::Moved { from: from.to_string(), to: to.to_string() }),
            None if is_edit => message.edited(&json, bot).map(Event::Message),
            None => message.written(&json, bot).map(Event::Message),
        })
    }
}
