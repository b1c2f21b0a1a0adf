//! `message.action`, by which OpenClaw's command line sends a message.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::is_default;

schema_record! {
    /// Parameters of `message.action`. Any others describe the caller, and are ignored.
    pub struct MessageActionParams {
        /// The channel.
        channel: String,
        /// Only `send`.
        action: String,
        /// What to send, and where.
        params: MessageToSend,
        /// Makes a repeat send nothing more.
        idempotency_key: String,
    } optional {
        /// The channel's account.
        account_id: Option<String>,
        /// The agent whose files may be sent.
        agent_id: Option<String>,
    }

    /// A message to send. The fields are as those of `send`.
    #[derive(Default)]
    pub struct MessageToSend {
        /// Any other field, which is refused unless it is off or a hint.
        #[serde(flatten)]
        others: BTreeMap<String, Value> = BTreeMap::new(),
    } optional {
        /// The chat.
        to: Option<String>,
        /// Another name for `to`.
        target: Option<String>,
        /// The text.
        message: Option<String>,
        /// The address or the path of a file.
        media: Option<String>,
        /// Another name for `media`.
        media_url: Option<String>,
        /// Further files.
        media_urls: Vec<String>,
        /// A file's contents, in base64.
        buffer: Option<String>,
        /// That file's name.
        filename: Option<String>,
        /// That file's media type.
        content_type: Option<String>,
        /// The thread.
        thread_id: Option<String>,
        /// The message to reply to.
        reply_to: Option<String>,
        /// Whether audio is sent as a voice note.
        as_voice: bool,
        /// Whether the message arrives without a sound.
        silent: bool,
    }

    /// The result of `message.action`.
    pub struct ActionDone {
        /// Always true.
        ok: bool = true,
    } optional {
        /// The platform's id for the message.
        message_id: Option<String>,
    }
}
