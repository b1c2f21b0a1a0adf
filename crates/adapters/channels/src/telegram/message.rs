//! Who wrote a message, where, and in answer to what.

use cheliped_delivery::{Incoming, Mention, Sender, Target};
use cheliped_types::{ChatType, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::MAX_UNITS;
use super::address::Bot;
use super::content::{Content, Shown};
use super::target::GENERAL_TOPIC;

#[derive(Deserialize)]
pub(super) struct Message {
    message_id: i64,
    #[serde(default)]
    date: i64,
    chat: Chat,
    from: Option<User>,
    sender_chat: Option<Chat>,
    message_thread_id: Option<u64>,
    #[serde(default)]
    is_topic_message: bool,
    reply_to_message: Option<Box<RawValue>>,
    /// A message of another chat that this one answers.
    external_reply: Option<Box<RawValue>>,
    quote: Option<Quote>,
    forward_origin: Option<Origin>,
    media_group_id: Option<IgnoredAny>,
    location: Option<IgnoredAny>,
    migrate_to_chat_id: Option<i64>,
    migrate_from_chat_id: Option<i64>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    #[serde(rename = "type")]
    kind: ChatKind,
    #[serde(default)]
    title: String,
    #[serde(default)]
    is_forum: bool,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ChatKind {
    Private,
    #[serde(other)]
    Room,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub(super) id: i64,
    #[serde(default)]
    is_bot: bool,
    #[serde(default)]
    first_name: String,
    #[serde(default)]
    last_name: String,
}

#[derive(Default, Deserialize)]
struct Answered {
    from: Option<User>,
    forum_topic_created: Option<IgnoredAny>,
}

/// Where a forwarded message is from. Each kind has one of these.
#[derive(Deserialize)]
struct Origin {
    sender_user: Option<User>,
    sender_user_name: Option<String>,
    #[serde(alias = "sender_chat")]
    chat: Option<Chat>,
}

#[derive(Deserialize)]
struct Quote {
    text: String,
}

impl Message {
    /// The old and the new id of a group that has become a supergroup. Both chats are told.
    pub(super) fn migration(&self) -> Option<(i64, i64)> {
        let here = self.chat.id;
        self.migrate_to_chat_id
            .map(|to| (here, to))
            .or(self.migrate_from_chat_id.map(|from| (from, here)))
    }

    /// The press of a button under this message. A second press of it is a repeat.
    pub(super) fn pressed(&self, by: &User, data: String, bot: &Bot) -> Incoming {
        let mut incoming = self.incoming(by.sender(), data, bot);
        incoming.id = format!("{}:{}:{}", self.message_id, by.id, incoming.text);
        incoming.mention = Mention::Us;
        incoming
    }

    /// As [`written`](Self::written), for an edit. A live location comes as a stream of those.
    pub(super) fn edited(&self, json: &RawValue, bot: &Bot) -> Option<Incoming> {
        let mut incoming = self.written(json, bot).filter(|_| self.location.is_none())?;
        incoming.edited = Some(Timestamp::from_millis(self.date.saturating_mul(1000)));
        Some(incoming)
    }

    /// The message, whose whole JSON is `json`, unless it is none for `bot` to read.
    pub(super) fn written(&self, json: &RawValue, bot: &Bot) -> Option<Incoming> {
        let sender = self.sender(bot)?;
        let content = Content::of(json)?;
        let answered = self.reply_to_message.as_deref().or(self.external_reply.as_deref());
        let about: Answered =
            answered.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
        // In a topic, a message that answers nothing is given as an answer to the topic's creation.
        let answered = answered.filter(|_| about.forum_topic_created.is_none());
        let answers_us = answered.and(about.from).is_some_and(|it| it.id == bot.id);

        let Shown { words, descriptions, files, mentions_us } = content.shown(bot);
        let (mention, text) = bot.read(&words, &content.entities, answers_us || mentions_us);
        // It is a command for another bot.
        if text.is_empty() && !words.is_empty() {
            return None;
        }
        // A forwarded command is no command.
        let lines = self.forward_origin.iter().map(Origin::label).chain([text]).chain(descriptions);
        let text = Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n");

        let mut incoming = self.incoming(sender, text, bot);
        let answered = answered.and_then(Content::of).map(|it| it.shown(bot)).unwrap_or_default();
        incoming.quoted = self.quote.as_ref().map(|it| it.text.clone()).or_else(|| answered.text());
        incoming.quoted_files = answered.files;
        incoming.mention = mention;
        incoming.files = files;
        incoming.continues =
            self.media_group_id.is_some() || words.encode_utf16().count() >= MAX_UNITS;
        Some(incoming)
    }

    fn incoming(&self, sender: Sender, text: String, bot: &Bot) -> Incoming {
        let chat = self.chat.id.to_string();
        let topic = self.topic().map(|id| id.to_string());
        let reply_to = Target::new(&chat).thread(topic.clone());
        let mut incoming = Incoming::new(self.message_id.to_string(), reply_to, sender, text);
        if self.chat.kind == ChatKind::Private {
            incoming.session_thread = topic.filter(|_| bot.has_topics_enabled);
        } else {
            incoming = incoming.in_room(ChatType::Group, chat);
            incoming.rooms.extend(topic.clone());
            incoming.session_thread = topic;
        }
        incoming
    }

    /// Who wrote it, unless `bot` did.
    fn sender(&self, bot: &Bot) -> Option<Sender> {
        // For one who writes as a chat, `from` is a placeholder that all such senders share.
        match &self.sender_chat {
            Some(chat) => Some(Sender::new(chat.id.to_string(), &chat.title)),
            None => self.from.as_ref().filter(|user| user.id != bot.id).map(User::sender),
        }
    }

    /// A chain of replies has a thread id too, but is no topic.
    fn topic(&self) -> Option<u64> {
        let named = self.message_thread_id.filter(|_| self.is_topic_message);
        named.or(self.chat.is_forum.then_some(GENERAL_TOPIC))
    }
}

impl User {
    fn sender(&self) -> Sender {
        let name = format!("{} {}", self.first_name, self.last_name);
        let mut sender = Sender::new(self.id.to_string(), name.trim());
        sender.is_bot = self.is_bot;
        sender
    }
}

impl Origin {
    fn label(&self) -> String {
        let user = self.sender_user.as_ref().map(|user| &user.first_name);
        let name =
            user.or(self.sender_user_name.as_ref()).or(self.chat.as_ref().map(|chat| &chat.title));
        format!("[Forwarded from {:?}]", name.map_or("someone", String::as_str))
    }
}
