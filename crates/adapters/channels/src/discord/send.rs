//! Posts, edits, deletes and typing.

use async_trait::async_trait;
use cheliped_delivery::{
    Content, Editor, InvalidTarget, Markup, Outgoing, OutgoingFile, Reactions, SendError, Typing,
};
use cheliped_types::{Button, Route};
use reqwest::Method;
use reqwest::multipart::{Form, Part};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{ApiError, Entity, FILE_TIMEOUT};
use super::{Discord, MAX_UNITS, text};
use crate::recipient::Recipient;

const SUPPRESS_EMBEDS: u32 = 1 << 2;
const SUPPRESS_NOTIFICATIONS: u32 = 1 << 12;
const UNKNOWN_MESSAGE: u32 = 10008;
/// A reply needs the permission to read the channel's history, and a message that takes replies.
const CANNOT_REPLY: [u32; 2] = [160002, 50021];

/// A new message, or what replaces one.
#[derive(Default, Serialize)]
struct Draft<'a> {
    content: String,
    embeds: Vec<Embed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    components: Vec<Component<'a>>,
    flags: u32,
    allowed_mentions: AllowedMentions,
    #[serde(flatten)]
    once: Option<Once>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_reference: Option<Reference<'a>>,
}

/// A row of buttons, or one of them.
#[derive(Serialize)]
#[serde(untagged)]
enum Component<'a> {
    Row { r#type: u8, components: Vec<Component<'a>> },
    Button { r#type: u8, style: u8, label: &'a str, custom_id: &'a str },
}

impl<'a> Component<'a> {
    /// A message holds five rows of five.
    fn rows(buttons: &'a [Button]) -> Vec<Self> {
        let button = |it: &'a Button| Self::Button {
            r#type: 2,
            style: 2,
            label: it.shown(),
            custom_id: it.data(),
        };
        let row = |row: &'a [Button]| Self::Row {
            r#type: 1,
            components: row.iter().map(button).collect(),
        };
        buttons.chunks(5).take(5).map(row).collect()
    }
}

#[derive(Serialize)]
struct Embed {
    description: String,
}

#[derive(Serialize)]
struct AllowedMentions {
    parse: [&'static str; 1],
    replied_user: bool,
}

impl Default for AllowedMentions {
    /// People, and never a role or everyone.
    fn default() -> Self {
        Self { parse: ["users"], replied_user: false }
    }
}

#[derive(Serialize)]
struct Once {
    nonce: String,
    enforce_nonce: bool,
}

impl Once {
    /// A nonce has at most 25 characters, and a key may have more.
    fn new(key: &str) -> Self {
        let hash = digest(&SHA256, key.as_bytes());
        let nonce = hash.as_ref().iter().take(12).map(|byte| format!("{byte:02x}")).collect();
        Self { nonce, enforce_nonce: true }
    }
}

#[derive(Serialize)]
struct Reference<'a> {
    message_id: &'a str,
    fail_if_not_exists: bool,
}

pub(super) fn recipient(to: &str) -> Result<Recipient<'_>, InvalidTarget> {
    Some(Recipient::parse(to, "discord", Recipient::Channel))
        .filter(|recipient| is_id(recipient.id()))
        .ok_or_else(|| InvalidTarget::expected("user:<id> or channel:<id>, with a numeric id"))
}

/// Ids become part of a route, so nothing else may pass for one.
fn is_id(text: &str) -> bool {
    !text.starts_with('+') && text.parse::<u64>().is_ok()
}

fn checked(id: &str) -> Result<&str, SendError> {
    is_id(id).then_some(id).ok_or_else(|| SendError::Permanent(format!("{id:?} is not an id")))
}

impl Discord {
    pub(super) async fn deliver(&self, message: &Outgoing) -> Result<String, SendError> {
        let route = format!("channels/{}/messages", self.channel(&message.route).await?);
        let mut draft = self.draft(message);
        draft.once = Some(Once::new(&message.key));
        draft.flags |= if message.silent { SUPPRESS_NOTIFICATIONS } else { 0 };
        draft.message_reference = (message.reply_to_id.as_deref().filter(|id| is_id(id)))
            .map(|message_id| Reference { message_id, fail_if_not_exists: false });
        let posted = match self.post(&route, &draft, &message.content).await {
            Err(ApiError::Refused { code, .. }) if CANNOT_REPLY.contains(&code) => {
                draft.message_reference = None;
                self.post(&route, &draft, &message.content).await
            }
            outcome => outcome,
        };
        Ok(posted?.id)
    }

    async fn post(
        &self,
        route: &str,
        draft: &Draft<'_>,
        content: &Content,
    ) -> Result<Entity, ApiError> {
        let Content::File(file) = content else {
            return self.api.call(Method::POST, route, Some(json!(draft))).await;
        };
        let form = Form::new().text("payload_json", json!(draft).to_string());
        let request = self.api.request(Method::POST, route).await?.timeout(FILE_TIMEOUT);
        self.api.run(request.multipart(form.part("files[0]", part(file)))).await
    }

    fn draft<'a>(&self, message: &'a Outgoing) -> Draft<'a> {
        let draft = Draft { components: Component::rows(&message.buttons), ..Draft::default() };
        let (text, markup) = match &message.content {
            Content::Text(text, markup)
            | Content::File(OutgoingFile { caption: Some((text, markup)), .. }) => (text, *markup),
            // The preview is how a linked file shows.
            Content::Link(url) => return Draft { content: url.clone(), ..draft },
            Content::File(_) => return draft,
        };
        let content = if markup == Markup::Markdown { text.clone() } else { text::escape(text) };
        // The escapes have outgrown a message. An embed holds twice as much.
        if markup != Markup::Markdown && content.encode_utf16().count() > MAX_UNITS {
            return Draft { embeds: vec![Embed { description: content }], ..draft };
        }
        Draft { content, flags: if self.suppress_embeds { SUPPRESS_EMBEDS } else { 0 }, ..draft }
    }

    /// A thread is a channel of its own.
    async fn channel(&self, route: &Route) -> Result<String, SendError> {
        let recipient = recipient(route.to.as_deref().unwrap_or_default());
        let recipient = recipient.map_err(|error| SendError::Permanent(error.to_string()))?;
        match (recipient, &route.thread_id) {
            (Recipient::Channel(_), Some(thread)) => Ok(checked(thread)?.into()),
            _ => self.api.channel(recipient).await,
        }
    }

    async fn message_route(&self, route: &Route, id: &str) -> Result<String, SendError> {
        Ok(format!("channels/{}/messages/{}", self.channel(route).await?, checked(id)?))
    }
}

fn part(file: &OutgoingFile) -> Part {
    let part = || {
        Part::stream_with_length(file.bytes.clone(), file.bytes.len() as u64)
            .file_name(file.name.clone())
    };
    part().mime_str(&file.mime_type).unwrap_or_else(|_| part())
}

#[async_trait]
impl Editor for Discord {
    async fn edit(&self, id: &str, message: &Outgoing) -> Result<(), SendError> {
        if let Content::File(_) = message.content {
            return Err(SendError::Permanent("a file cannot replace a message".into()));
        }
        let route = self.message_route(&message.route, id).await?;
        let draft = json!(self.draft(message));
        self.api.call::<IgnoredAny>(Method::PATCH, &route, Some(draft)).await?;
        Ok(())
    }

    async fn delete(&self, route: &Route, id: &str) -> Result<(), SendError> {
        match self.api.call(Method::DELETE, &self.message_route(route, id).await?, None).await {
            Ok(IgnoredAny) | Err(ApiError::Refused { code: UNKNOWN_MESSAGE, .. }) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }
}

#[async_trait]
impl Typing for Discord {
    async fn show(&self, route: &Route) -> Result<(), SendError> {
        let route = format!("channels/{}/typing", self.channel(route).await?);
        // Without a body there would be no `Content-Length`, which a POST needs.
        self.api.call::<IgnoredAny>(Method::POST, &route, Some(json!({}))).await?;
        Ok(())
    }
}

#[async_trait]
impl Reactions for Discord {
    async fn react(&self, route: &Route, id: &str, emoji: &str) -> Result<(), SendError> {
        let emoji = String::from_iter(emoji.bytes().map(|byte| format!("%{byte:02X}")));
        let route = format!("{}/reactions/{emoji}/@me", self.message_route(route, id).await?);
        self.api.call::<IgnoredAny>(Method::PUT, &route, Some(json!({}))).await?;
        Ok(())
    }
}
