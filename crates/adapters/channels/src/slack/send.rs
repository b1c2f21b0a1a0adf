//! Posts, edits and deletes.

use async_trait::async_trait;
use cheliped_delivery::{Content, Editor, InvalidTarget, Outgoing, Reactions, SendError};
use cheliped_types::Route;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Slack;
use super::api::ApiError;
use super::text::Body;
use crate::recipient::Recipient;

/// How Slack says that a message cannot start a thread.
const NO_THREAD: [&str; 4] =
    ["cannot_reply_to_message", "invalid_thread_ts", "message_not_found", "thread_not_found"];

#[derive(Deserialize)]
struct Posted {
    ts: String,
}

pub(super) fn recipient(to: &str) -> Result<Recipient<'_>, InvalidTarget> {
    let recipient = Recipient::parse(to, "slack", |bare| match bare.strip_prefix('@') {
        Some(id) => Recipient::User(id),
        None if bare.starts_with(['U', 'W']) => Recipient::User(bare),
        None => Recipient::Channel(bare.trim_start_matches('#')),
    });
    let id = recipient.id();
    if id.is_empty() || !id.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()) {
        return Err(InvalidTarget::expected("user:<id> or channel:<id>, with an id like C0123ABC"));
    }
    Ok(recipient)
}

impl Slack {
    pub(super) async fn deliver(&self, message: &Outgoing) -> Result<String, SendError> {
        let channel = self.conversation(&message.route).await?;
        let thread = message.route.thread_id.as_deref();
        // Threads do not nest, so within one there is no answering a message.
        let answered =
            message.reply_to_id.as_deref().filter(|id| thread.is_none() && is_timestamp(id));
        Ok(match self.post(message, &channel, thread.or(answered)).await {
            Err(ApiError::Refused(code)) if answered.is_some() && NO_THREAD.contains(&&*code) => {
                self.post(message, &channel, None).await
            }
            outcome => outcome,
        }?)
    }

    async fn post(
        &self,
        message: &Outgoing,
        channel: &str,
        thread: Option<&str>,
    ) -> Result<String, ApiError> {
        let (body, unfurl_links, unfurl_media) = match &message.content {
            Content::Text(text, markup) => {
                (Body::new(text, *markup, &message.buttons), self.unfurl_links, self.unfurl_media)
            }
            // The preview is how a linked file shows.
            Content::Link(url) => (Body::link(url), true, true),
            Content::File(file) => return self.api.upload(file, channel, thread).await,
        };
        let word = |flag| if flag { "true" } else { "false" };
        let mut arguments = arguments(channel, &body);
        arguments.push(("unfurl_links", word(unfurl_links)));
        arguments.push(("unfurl_media", word(unfurl_media)));
        arguments.extend(thread.map(|thread| ("thread_ts", thread)));
        Ok(self.api.call::<Posted>("chat.postMessage", &arguments).await?.ts)
    }

    async fn conversation(&self, route: &Route) -> Result<String, SendError> {
        let recipient = recipient(route.to.as_deref().unwrap_or_default());
        let recipient = recipient.map_err(|error| SendError::Permanent(error.to_string()))?;
        Ok(self.api.conversation(recipient).await?)
    }
}

/// Whether `id` is a message's, and not that of a command or a press.
fn is_timestamp(id: &str) -> bool {
    id.parse::<f64>().is_ok()
}

/// Slack is to find no mentions by itself, or `@channel` would be one.
fn arguments<'a>(channel: &'a str, body: &'a Body) -> Vec<(&'a str, &'a str)> {
    let Body { text, blocks } = body;
    vec![("channel", channel), ("text", text), ("blocks", blocks), ("parse", "none")]
}

#[async_trait]
impl Editor for Slack {
    async fn edit(&self, id: &str, message: &Outgoing) -> Result<(), SendError> {
        let Content::Text(text, markup) = &message.content else {
            return Err(SendError::Permanent("only text can replace a message".into()));
        };
        let channel = self.conversation(&message.route).await?;
        let body = Body::new(text, *markup, &message.buttons);
        let mut arguments = arguments(&channel, &body);
        arguments.push(("ts", id));
        self.api.call::<IgnoredAny>("chat.update", &arguments).await?;
        Ok(())
    }

    async fn delete(&self, route: &Route, id: &str) -> Result<(), SendError> {
        let channel = self.conversation(route).await?;
        let deleted = if id.starts_with('F') {
            self.api.call("files.delete", &[("file", id)]).await
        } else {
            self.api.call("chat.delete", &[("channel", &channel), ("ts", id)]).await
        };
        let gone = ["file_deleted", "file_not_found", "message_not_found"];
        match deleted {
            Ok(IgnoredAny) => Ok(()),
            Err(ApiError::Refused(code)) if gone.contains(&&*code) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }
}

#[async_trait]
impl Reactions for Slack {
    async fn react(&self, route: &Route, id: &str, emoji: &str) -> Result<(), SendError> {
        if !is_timestamp(id) {
            return Ok(());
        }
        // Slack takes an emoji only by its name.
        let name = match emoji {
            "👀" => "eyes",
            "👍" => "+1",
            "✅" => "white_check_mark",
            name => name.trim_matches(':'),
        };
        let channel = self.conversation(route).await?;
        let arguments = [("channel", channel.as_str()), ("timestamp", id), ("name", name)];
        match self.api.call("reactions.add", &arguments).await {
            Ok(IgnoredAny) => Ok(()),
            Err(ApiError::Refused(code)) if code == "already_reacted" => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }
}
