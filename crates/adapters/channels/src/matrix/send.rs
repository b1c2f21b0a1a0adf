//! Messages, edits, reactions and typing.

use async_trait::async_trait;
use cheliped_delivery::{
    Content, Editor, Markup, Outgoing, OutgoingFile, Reactions, SendError, Typing,
};
use cheliped_store::Version;
use cheliped_store::digest::digest;
use cheliped_types::{Route, text};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Matrix;
use super::api::{Api, ApiError};
use super::direct::Room;
use super::place::Place;
use crate::html;

/// A little longer than the pause between two calls.
const TYPING_MS: u32 = 5000;
/// Beyond this, the event might not fit, and the Markdown has to do.
const MAX_HTML_BYTES: usize = 32 << 10;

#[derive(Default, Serialize)]
struct Message {
    msgtype: &'static str,
    body: String,
    #[serde(flatten)]
    html: Option<Html>,
    #[serde(flatten)]
    file: Option<File>,
    /// Since it names nobody, no text in the message notifies the room.
    #[serde(rename = "m.mentions")]
    mentions: Nobody,
    #[serde(rename = "m.relates_to", skip_serializing_if = "Option::is_none")]
    relation: Option<Value>,
    #[serde(rename = "m.new_content", skip_serializing_if = "Option::is_none")]
    new_content: Option<Box<Message>>,
}

#[derive(Default, Serialize)]
struct Nobody {}

#[derive(Serialize)]
struct Html {
    format: &'static str,
    formatted_body: String,
}

#[derive(Serialize)]
struct File {
    url: String,
    filename: String,
    info: Info,
}

#[derive(Serialize)]
struct Info {
    mimetype: String,
    size: usize,
}

impl Message {
    fn text(text: &str, markup: Markup) -> Self {
        let rendered = (markup == Markup::Markdown).then(|| html::render(text));
        let html = rendered.filter(|it| it.len() <= MAX_HTML_BYTES);
        let html =
            html.map(|formatted_body| Html { format: "org.matrix.custom.html", formatted_body });
        Self { msgtype: "m.text", body: text.into(), html, ..Self::default() }
    }

    fn file(file: &OutgoingFile, url: String) -> Self {
        let msgtype = match file.mime_type.split('/').next() {
            Some("image") => "m.image",
            Some("audio") => "m.audio",
            Some("video") => "m.video",
            _ => "m.file",
        };
        let (text, markup) = file
            .caption
            .as_ref()
            .map_or((&file.name, Markup::Plain), |(text, markup)| (text, *markup));
        let info = Info { mimetype: file.mime_type.clone(), size: file.bytes.len() };
        Self {
            msgtype,
            file: Some(File { url, filename: file.name.clone(), info }),
            ..Self::text(text, markup)
        }
    }
}

impl Api {
    /// Sends an event, and returns its id. The server drops a second one under the same `key`.
    pub(super) async fn put_event(
        &self,
        room: &str,
        kind: &str,
        key: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Sent {
            event_id: String,
        }
        let path = ["rooms", room, "send", kind, &digest(&[room, key], 16)];
        Ok(self.write::<Sent>(Method::PUT, &path, content).await?.event_id)
    }
}

impl Matrix {
    pub(super) async fn deliver(&self, outgoing: &Outgoing) -> Result<String, SendError> {
        let place = Place::of(&outgoing.route)?;
        let room = self.room(&place).await?;
        let mut message = match &outgoing.content {
            Content::Text(text, markup) => Message::text(text, *markup),
            Content::Link(url) => Message::text(url, Markup::Plain),
            Content::File(file) => Message::file(file, self.api.upload(file).await?),
        };
        // A thread and an answered message stay behind if the direct chat has moved.
        let has_stayed = place.room.is_none_or(|named| named == room);
        let answered =
            outgoing.reply_to_id.as_deref().filter(|id| has_stayed && id.starts_with('$'));
        message.relation = match (place.root.filter(|_| has_stayed), answered) {
            (Some(root), _) => Some(json!({
                "rel_type": "m.thread",
                "event_id": root,
                "is_falling_back": answered.is_none(),
                "m.in_reply_to": { "event_id": answered.unwrap_or(root) },
            })),
            (None, answered) => answered.map(|id| json!({ "m.in_reply_to": { "event_id": id } })),
        };
        Ok(self.api.put_event(&room, "m.room.message", &outgoing.key, &message).await?)
    }

    /// The room for what is said to `place`.
    async fn room(&self, place: &Place<'_>) -> Result<String, ApiError> {
        match place.room {
            _ if place.to.starts_with('@') => {
                self.direct_room(place.to, place.room).await.map_err(ApiError::harmless)
            }
            Some(room) => Ok(room.into()),
            None => Ok(self.api.get::<Room>(&["directory", "room", place.to], &[]).await?.room_id),
        }
    }

    /// The room for what gives nothing away, and so needs no look at who is in it.
    async fn named_room(&self, route: &Route) -> Result<String, SendError> {
        let place = Place::of(route)?;
        Ok(match place.room {
            Some(room) => room.into(),
            None => self.room(&place).await?,
        })
    }
}

#[async_trait]
impl Editor for Matrix {
    async fn edit(&self, id: &str, outgoing: &Outgoing) -> Result<(), SendError> {
        let place = Place::of(&outgoing.route)?;
        let room = self.room(&place).await?;
        let (Content::Text(text, markup), true) =
            (&outgoing.content, place.room.is_none_or(|it| it == room))
        else {
            return Err(SendError::Permanent("the message cannot be replaced".into()));
        };
        let edit = Message {
            relation: Some(json!({ "rel_type": "m.replace", "event_id": id })),
            new_content: Some(Message::text(text, *markup).into()),
            ..Message::text(&format!("* {}", text::preview(text, 500)), Markup::Plain)
        };
        // A text may come back after another, so no edit counts as a repeat.
        let key = i64::from(Version::fresh()).to_string();
        Ok(self.api.put_event(&room, "m.room.message", &key, &edit).await.map(drop)?)
    }

    async fn delete(&self, route: &Route, id: &str) -> Result<(), SendError> {
        let path = ["rooms", &self.named_room(route).await?, "redact", id, &digest(&[id], 16)];
        Ok(self.api.write::<IgnoredAny>(Method::PUT, &path, &json!({})).await.map(drop)?)
    }
}

#[async_trait]
impl Reactions for Matrix {
    async fn react(&self, route: &Route, id: &str, emoji: &str) -> Result<(), SendError> {
        let content =
            json!({ "m.relates_to": { "rel_type": "m.annotation", "event_id": id, "key": emoji } });
        let room = self.named_room(route).await?;
        Ok(self
            .api
            .put_event(&room, "m.reaction", &format!("{id} {emoji}"), &content)
            .await
            .map(drop)?)
    }
}

#[async_trait]
impl Typing for Matrix {
    async fn show(&self, route: &Route) -> Result<(), SendError> {
        let path = ["rooms", &self.named_room(route).await?, "typing", self.api.me().await?];
        let typing = json!({ "typing": true, "timeout": TYPING_MS });
        Ok(self.api.write::<IgnoredAny>(Method::PUT, &path, &typing).await.map(drop)?)
    }
}
