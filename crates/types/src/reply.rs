//! What goes out to a chat.

use serde::{Deserialize, Serialize};

use crate::{Attachment, Button, StopReason, is_default};

record! {
    /// One message of a reply.
    pub struct ReplyPayload {
        /// The message's text, in Markdown.
        text: String,
    } optional {
        /// True if the message reports a failure instead of an answer.
        is_error: bool,
        /// The files that go with the message.
        media: Vec<Media>,
        /// The channel's id of the message that this one answers.
        reply_to_id: Option<String>,
        /// If true, audio files are sent as voice messages. Defaults to false.
        audio_as_voice: bool,
        /// True if the turn has already sent the same text to the chat, so it is not sent again.
        is_repeat: bool,
        /// What cut the text short. Absent if the text is whole.
        cut_by: Option<StopReason>,
        /// True if a tool gave the text as the turn's answer, in the model's place.
        is_tool_answer: bool,
        /// Answers that the reader can give with one press, on a platform that has buttons.
        buttons: Vec<Button>,
    }
}

/// A file that goes to a chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Media {
    /// A file in the blob store.
    File(Attachment),
    /// A file at a public `https:` address, which the chat's own servers fetch or link to.
    Url(String),
}

impl ReplyPayload {
    /// Whether the message has neither text nor a file.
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
        self.buttons.extend(next.buttons);
        Self {
            is_error: self.is_error || next.is_error,
            reply_to_id: next.reply_to_id.or(self.reply_to_id),
            audio_as_voice: self.audio_as_voice || next.audio_as_voice,
            cut_by: next.cut_by,
            ..self
        }
    }
}
