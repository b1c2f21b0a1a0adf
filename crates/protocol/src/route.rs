use schemars::JsonSchema;

use serde::{Deserialize, Serialize};

use crate::{Attachment, is_default};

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
