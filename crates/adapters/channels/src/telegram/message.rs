//! From Telegram's updates to the inbox's messages.

use cheliped_delivery::{Incoming, IncomingFile, Sender, Target};
use cheliped_types::ChatType;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::MAX_UNITS;
use super::address::{Bot, Entity};
use super::target::GENERAL_TOPIC;

/// The kinds of update that are read here.
pub(super) const ALLOWED_UPDATES: [&str; 1] = ["message"];

#[derive(Deserialize)]
struct Update {
    message: Option<Message>,
}

#[derive(Deserialize)]
struct Message {
    message_id: i64,
    chat: Chat,
    from: Option<User>,
    sender_chat: Option<Chat>,
    message_thread_id: Option<u64>,
    #[serde(default)]
    is_topic_message: bool,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    reply_to_message: Option<Answered>,
    quote: Option<Quote>,
    forward_origin: Option<Origin>,
    media_group_id: Option<IgnoredAny>,
    #[serde(default)]
    photo: Vec<PhotoSize>,
    animation: Option<File>,
    audio: Option<File>,
    document: Option<File>,
    video: Option<File>,
    video_note: Option<File>,
    voice: Option<File>,
    sticker: Option<Sticker>,
    location: Option<Location>,
    venue: Option<Venue>,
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
struct User {
    id: i64,
    #[serde(default)]
    is_bot: bool,
    #[serde(default)]
    first_name: String,
    #[serde(default)]
    last_name: String,
}

#[derive(Deserialize)]
struct Answered {
    from: Option<User>,
    #[serde(alias = "caption")]
    text: Option<String>,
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

#[derive(Deserialize)]
struct PhotoSize {
    file_id: String,
    width: u32,
    height: u32,
}

#[derive(Deserialize)]
struct File {
    file_id: String,
    file_name: Option<String>,
    mime_type: Option<String>,
}

#[derive(Deserialize)]
struct Sticker {
    file_id: String,
    emoji: Option<String>,
    is_animated: bool,
    is_video: bool,
}

#[derive(Deserialize)]
struct Location {
    latitude: f64,
    longitude: f64,
}

#[derive(Deserialize)]
struct Venue {
    title: String,
    address: String,
}

/// The message in the JSON of `update`, if it has one for `bot`. What cannot be read is logged.
pub(super) fn read(update: &[u8], bot: &Bot) -> Option<Incoming> {
    let update = serde_json::from_slice::<Update>(update)
        .inspect_err(|error| tracing::warn!(%error, "passed over an unreadable Telegram update"));
    update.ok()?.message?.incoming(bot)
}

impl Message {
    fn incoming(&self, bot: &Bot) -> Option<Incoming> {
        let sender = self.sender(bot)?;
        let file = self.file();
        // In a topic, a message that answers nothing is given as an answer to the topic's creation.
        let answered = self.reply_to_message.as_ref().filter(|it| it.forum_topic_created.is_none());
        let answers_us = answered.and_then(|it| it.from.as_ref()).is_some_and(|it| it.id == bot.id);
        let (mention, text) = bot.read(&self.text, &self.entities, answers_us);
        let text = self.description().unwrap_or(text);
        if text.is_empty() && file.is_none() {
            return None;
        }
        let text = self.annotated(text);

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
        incoming.mention = mention;
        incoming.quoted =
            self.quote.as_ref().map(|it| &it.text).or_else(|| answered?.text.as_ref()).cloned();
        incoming.files.extend(file);
        incoming.continues =
            self.media_group_id.is_some() || self.text.encode_utf16().count() >= MAX_UNITS;
        Some(incoming)
    }

    /// `text` with what a person sees of the message besides. A forwarded command is no command.
    fn annotated(&self, text: String) -> String {
        let origin = self.forward_origin.as_ref().map(|origin| {
            let user = origin.sender_user.as_ref().map(|user| &user.first_name);
            let name = user
                .or(origin.sender_user_name.as_ref())
                .or(origin.chat.as_ref().map(|chat| &chat.title));
            format!("[Forwarded from {:?}]", name.map_or("someone", String::as_str))
        });
        let links =
            self.entities.iter().filter_map(|it| Some(format!("[Link: {}]", it.url.as_ref()?)));
        origin.into_iter().chain([text]).chain(links).collect::<Vec<_>>().join("\n")
    }

    /// Who wrote it, unless `bot` did.
    fn sender(&self, bot: &Bot) -> Option<Sender> {
        // For one who writes as a chat, `from` is a placeholder that all such senders share.
        if let Some(chat) = &self.sender_chat {
            return Some(Sender::new(chat.id.to_string(), &chat.title));
        }
        let user = self.from.as_ref().filter(|user| user.id != bot.id)?;
        let name = format!("{} {}", user.first_name, user.last_name);
        let mut sender = Sender::new(user.id.to_string(), name.trim());
        sender.is_bot = user.is_bot;
        Some(sender)
    }

    /// A chain of replies has a thread id too, but is no topic.
    fn topic(&self) -> Option<u64> {
        let named = self.message_thread_id.filter(|_| self.is_topic_message);
        named.or(self.chat.is_forum.then_some(GENERAL_TOPIC))
    }

    /// Words for a kind of message that has none.
    fn description(&self) -> Option<String> {
        if let Some(Sticker { emoji, .. }) = &self.sticker {
            return Some(emoji.as_ref().map_or("[Sticker]".into(), |it| format!("[Sticker {it}]")));
        }
        let Location { latitude, longitude } = self.location.as_ref()?;
        let venue = self.venue.as_ref().map(|it| format!(": {}, {}", it.title, it.address));
        Some(format!("[Location {latitude}, {longitude}{}]", venue.unwrap_or_default()))
    }

    /// A message has one at most. An animation is given a second time, as a document.
    fn file(&self) -> Option<IncomingFile> {
        let image = |id, mime: &str| Some(IncomingFile::new(id, None, Some(mime.into())));
        if let Some(photo) = self.photo.iter().max_by_key(|size| (size.width, size.height)) {
            return image(&photo.file_id, "image/jpeg");
        }
        if let Some(sticker) = self.sticker.as_ref().filter(|it| !it.is_animated && !it.is_video) {
            return image(&sticker.file_id, "image/webp");
        }
        [&self.animation, &self.audio, &self.document, &self.video, &self.video_note, &self.voice]
            .into_iter()
            .find_map(Option::as_ref)
            .map(|it| IncomingFile::new(&it.file_id, it.file_name.clone(), it.mime_type.clone()))
    }
}
