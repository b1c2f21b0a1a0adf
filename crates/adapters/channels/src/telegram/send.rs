//! Sending, editing and the typing indicator.

use async_trait::async_trait;
use cheliped_delivery::{
    Content, Editor, Markup, Outgoing, OutgoingFile, Reactions, SendError, Typing,
};
use cheliped_types::{Button, Route};
use reqwest::Url;
use reqwest::multipart::{Form, Part};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Telegram;
use super::error::ApiError;
use super::target::{ChatId, Destination};

const MAX_PHOTO_BYTES: usize = 10 << 20;
const MAX_FILE_BYTES: usize = 50 << 20;

/// Where and how a new message goes.
#[derive(Serialize)]
struct Envelope {
    chat_id: ChatId,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_thread_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_parameters: Option<Reply>,
    disable_notification: bool,
}

#[derive(Serialize)]
struct Reply {
    message_id: i64,
    allow_sending_without_reply: bool,
}

#[derive(Serialize)]
struct Text<'a> {
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    parse_mode: Option<&'static str>,
    link_preview_options: Preview,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_markup: Option<Keyboard<'a>>,
}

#[derive(Serialize)]
struct Keyboard<'a> {
    /// A row for each, since a narrow button shows little of its label.
    inline_keyboard: Vec<[Key<'a>; 1]>,
}

#[derive(Serialize)]
struct Key<'a> {
    text: &'a str,
    callback_data: &'a str,
}

#[derive(Serialize)]
struct Preview {
    is_disabled: bool,
}

#[derive(Serialize)]
struct Photo<'a> {
    photo: &'a str,
}

/// A message that was sent earlier.
#[derive(Serialize)]
struct Existing {
    chat_id: ChatId,
    message_id: i64,
}

#[derive(Serialize)]
struct Action {
    chat_id: ChatId,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_thread_id: Option<u64>,
    action: &'static str,
}

/// The fields of both, as one object.
#[derive(Serialize)]
struct Both<A, B> {
    #[serde(flatten)]
    place: A,
    #[serde(flatten)]
    content: B,
}

#[derive(Deserialize)]
struct Sent {
    message_id: i64,
}

/// A way to show a file: its method, and the parameter that holds the file.
#[derive(Clone, Copy)]
struct Kind(&'static str, &'static str);

impl Kind {
    const DOCUMENT: Self = Self("sendDocument", "document");

    /// The way that Telegram plays or displays `file`, if it has one.
    fn media(file: &OutgoingFile) -> Option<Self> {
        let essence = file.mime_type.split(';').next()?.trim().to_ascii_lowercase();
        Some(match essence.as_str() {
            "image/jpeg" | "image/png" | "image/webp" if file.bytes.len() <= MAX_PHOTO_BYTES => {
                Self("sendPhoto", "photo")
            }
            "image/gif" => Self("sendAnimation", "animation"),
            "video/mp4" => Self("sendVideo", "video"),
            "audio/ogg" | "audio/opus" | "audio/mpeg" | "audio/mp4" | "audio/m4a"
            | "audio/x-m4a" => {
                if file.as_voice {
                    Self("sendVoice", "voice")
                } else {
                    Self("sendAudio", "audio")
                }
            }
            _ => return None,
        })
    }
}

impl Envelope {
    fn of(message: &Outgoing) -> Result<Self, SendError> {
        let place = Destination::of(&message.route)?;
        let answered = message.reply_to_id.as_ref().and_then(|id| id.parse().ok());
        Ok(Self {
            message_thread_id: place.message_topic(),
            chat_id: place.chat,
            reply_parameters: answered
                .map(|message_id| Reply { message_id, allow_sending_without_reply: true }),
            disable_notification: message.silent,
        })
    }

    /// In a form, strings stand as they are and all else as JSON.
    fn form(&self) -> Form {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return Form::new() };
        fields.into_iter().fold(Form::new(), |form, (name, value)| match value {
            Value::String(text) => form.text(name, text),
            other => form.text(name, other.to_string()),
        })
    }
}

impl Existing {
    fn of(route: &Route, id: &str) -> Result<Self, SendError> {
        let invalid = |_| SendError::Permanent("a Telegram message id is a number".into());
        Ok(Self { chat_id: Destination::of(route)?.chat, message_id: id.parse().map_err(invalid)? })
    }
}

impl Telegram {
    pub(super) async fn post(&self, message: &Outgoing) -> Result<String, SendError> {
        // Telegram may hang up on such an upload, which would leave the outcome unknown.
        if matches!(&message.content, Content::File(file) if file.bytes.len() > MAX_FILE_BYTES)
            && self.api.is_public()
        {
            return Err(SendError::Permanent("Telegram takes files of up to 50 MB".into()));
        }
        let place = Envelope::of(message)?;
        let sent = match self.post_to(&place, message).await {
            Err(failure) if let Some(id) = failure.successor() => {
                let place =
                    Envelope { chat_id: ChatId::Number(id), reply_parameters: None, ..place };
                self.post_to(&place, message).await
            }
            outcome => outcome,
        };
        Ok(sent?.message_id.to_string())
    }

    async fn post_to(&self, place: &Envelope, message: &Outgoing) -> Result<Sent, ApiError> {
        match &message.content {
            Content::Text(text, markup) => {
                self.post_text(place, self.text(text, *markup, &message.buttons)).await
            }
            Content::Link(url) => self.post_link(place, url).await,
            Content::File(file) => self.post_file(place, file).await,
        }
    }

    fn text<'a>(&self, text: &'a str, markup: Markup, buttons: &'a [Button]) -> Text<'a> {
        let key = |button: &'a Button| [Key { text: button.shown(), callback_data: button.data() }];
        Text {
            text,
            parse_mode: (markup == Markup::Html).then_some("HTML"),
            reply_markup: (!buttons.is_empty())
                .then(|| Keyboard { inline_keyboard: buttons.iter().map(key).collect() }),
            link_preview_options: Preview { is_disabled: !self.link_preview },
        }
    }

    async fn post_text(&self, place: &Envelope, content: Text<'_>) -> Result<Sent, ApiError> {
        self.api.call("sendMessage", &Both { place, content }).await
    }

    /// As a photo if it names one that Telegram can fetch, else as text.
    async fn post_link(&self, place: &Envelope, url: &str) -> Result<Sent, ApiError> {
        if names_a_photo(url) {
            match self.api.call("sendPhoto", &Both { place, content: Photo { photo: url } }).await {
                Err(failure) if failure.is_bad_request() => {}
                outcome => return outcome,
            }
        }
        self.post_text(place, self.text(url, Markup::Plain, &[])).await
    }

    /// As media, else as a document: Telegram refuses a very narrow photo, for one, and a voice
    /// message to a person who has turned those off.
    async fn post_file(&self, place: &Envelope, file: &OutgoingFile) -> Result<Sent, ApiError> {
        let upload = |Kind(method, field)| {
            let part = Part::stream(file.bytes.clone()).file_name(file.name.clone());
            let form = match &file.caption {
                Some((text, Markup::Html)) => {
                    place.form().text("caption", text.clone()).text("parse_mode", "HTML")
                }
                Some((text, _)) => place.form().text("caption", text.clone()),
                None => place.form(),
            };
            self.api.upload(method, form.part(field, part))
        };
        if let Some(kind) = Kind::media(file) {
            match upload(kind).await {
                Err(failure) if failure.is_bad_request() => {}
                outcome => return outcome,
            }
        }
        upload(Kind::DOCUMENT).await
    }

    /// Makes a call that may be a repeat, which Telegram refuses in the words `already`.
    async fn ensure(
        &self,
        method: &str,
        params: &(impl Serialize + Sync),
        already: &str,
    ) -> Result<(), SendError> {
        match self.api.call::<IgnoredAny>(method, params).await {
            Err(failure) if !failure.says(already) => Err(failure.into()),
            _ => Ok(()),
        }
    }
}

fn names_a_photo(url: &str) -> bool {
    let path = Url::parse(url).map(|url| url.path().to_ascii_lowercase()).unwrap_or_default();
    matches!(path.rsplit_once('.'), Some((_, "jpg" | "jpeg" | "png" | "webp")))
}

#[async_trait]
impl Editor for Telegram {
    async fn edit(&self, id: &str, message: &Outgoing) -> Result<(), SendError> {
        let Content::Text(text, markup) = &message.content else {
            return Err(SendError::Permanent("only text can replace a message".into()));
        };
        let params = Both {
            place: Existing::of(&message.route, id)?,
            content: self.text(text, *markup, &message.buttons),
        };
        self.ensure("editMessageText", &params, "message is not modified").await
    }

    async fn delete(&self, route: &Route, id: &str) -> Result<(), SendError> {
        self.ensure("deleteMessage", &Existing::of(route, id)?, "message to delete not found").await
    }
}

#[async_trait]
impl Typing for Telegram {
    async fn show(&self, route: &Route) -> Result<(), SendError> {
        // Unlike a message, the indicator has to name the General topic.
        let Destination { chat, topic } = Destination::of(route)?;
        let params = Action { chat_id: chat, message_thread_id: topic, action: "typing" };
        self.api.call::<IgnoredAny>("sendChatAction", &params).await?;
        Ok(())
    }
}

#[async_trait]
impl Reactions for Telegram {
    async fn react(&self, route: &Route, id: &str, emoji: &str) -> Result<(), SendError> {
        let content = json!({ "reaction": [{ "type": "emoji", "emoji": emoji }] });
        let params = Both { place: Existing::of(route, id)?, content };
        self.api.call::<IgnoredAny>("setMessageReaction", &params).await?;
        Ok(())
    }
}
