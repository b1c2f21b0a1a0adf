use schemars::JsonSchema;

use serde::{Deserialize, Serialize};

use crate::{Attachment, StopReason, is_default};

record! {
    /// An address on a chat channel. It is kept byte for byte, and never rebuilt from a session key.
    #[derive(Eq, Hash, JsonSchema)]
    pub struct Route {
        /// The channel, such as `telegram`.
        channel: String,
    } optional {
        /// The recipient, in the channel's own form.
        to: Option<String>,
        /// Which of our accounts on the channel. Absent means the default one.
        account_id: Option<String>,
        /// The thread or topic.
        thread_id: Option<String>,
    }

    /// One message of a reply.
    pub struct ReplyPayload {
        /// Its text, in Markdown.
        text: String,
    } optional {
        /// Whether it reports a failure instead of answering.
        is_error: bool,
        /// The files that go with it.
        media: Vec<Media>,
        /// The channel's id of the message that it answers.
        reply_to_id: Option<String>,
        /// Whether sound should be sent as a voice message.
        audio_as_voice: bool,
        /// Whether its chat has had the same text from the same turn, and does not get it again.
        is_repeat: bool,
        /// What cut the text short, if it is not whole.
        cut_by: Option<StopReason>,
        /// Whether a tool gave the text as the turn's answer, in the model's place.
        is_tool_answer: bool,
    }
}

/// A file that goes to a chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Media {
    /// One in the blob store.
    File(Attachment),
    /// One at a public `https:` address, which the chat's own servers fetch or link to.
    Url(String),
}

impl ReplyPayload {
    /// Whether it has neither text nor a file.
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.media.is_empty()
    }

    /// Makes one message of this one and `next`, whose text becomes a further paragraph.
    #[must_use]
    pub fn followed_by(mut self, next: Self) -> Self {
        if !self.text.is_empty() && !next.text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(&next.text);
        self.media.extend(next.media);
        Self {
            is_error: self.is_error || next.is_error,
            reply_to_id: next.reply_to_id.or(self.reply_to_id),
            audio_as_voice: self.audio_as_voice || next.audio_as_voice,
            cut_by: next.cut_by,
            ..self
        }
    }
}

words! {
    /// The kind of conversation on a channel.
    #[derive(Default, JsonSchema)]
    pub enum ChatType {
        /// With one person.
        #[default]
        Direct = "direct" | "dm",
        /// A group chat.
        Group = "group",
        /// A room of a workspace or server.
        Channel = "channel",
    }

    /// Whether a session may be sent to.
    #[derive(Default, JsonSchema)]
    pub enum SendAction {
        /// It may.
        #[default]
        Allow = "allow",
        /// It may not.
        Deny = "deny",
    }
}

/// Whether an id on `channel` means the same to all of our accounts, and in any case of its letters.
pub fn has_global_ids(channel: &str) -> bool {
    ["telegram", "slack", "discord"].iter().any(|platform| platform.eq_ignore_ascii_case(channel))
}
