//! The sending side of a chat channel.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_types::{Attachment, Button, Route};

use crate::{Format, Inbound, InvalidTarget, Markup, Target};

/// One account on a chat platform.
///
/// A channel sends one message in one try and reports the outcome. Splitting, order, retries and
/// rate limits are the [`Courier`](crate::Courier)'s work.
#[async_trait]
pub trait Channel: Send + Sync + 'static {
    /// The platform's name and limits. Asked once.
    fn info(&self) -> ChannelInfo;

    /// Sends `message`, and returns the platform's id for it.
    async fn send(&self, message: &Outgoing) -> Result<String, SendError>;

    /// Reads a recipient as people write it, such as `user:42`. Two spellings of one chat should
    /// give the same target, which is also what [`Incoming::reply_to`](crate::Incoming) has.
    fn target(&self, to: &str) -> Result<Target, InvalidTarget> {
        Ok(Target::new(to))
    }

    /// The direct chat with `sender`, in a form for [`target`](Self::target).
    fn direct_chat(&self, sender: &str) -> String {
        sender.into()
    }

    /// Whether the chat `to`, as [`target`](Self::target) gives it, is known to be with one person.
    fn is_direct(&self, to: &str) -> bool {
        to.starts_with("user:")
    }

    /// Whether a send could work now. While not, deliveries wait, at no cost in attempts.
    fn is_ready(&self) -> bool {
        true
    }

    /// The channel's receiving side. The default is none.
    fn inbound(&self) -> Option<&dyn Inbound> {
        None
    }

    /// The channel's typing indicator. The default is none.
    fn typing(&self) -> Option<&dyn Typing> {
        None
    }

    /// The channel's editor of sent messages, which streamed previews need. The default is none.
    fn editor(&self) -> Option<&dyn Editor> {
        None
    }

    /// The channel's way to put an emoji on a message. The default is none.
    fn reactions(&self) -> Option<&dyn Reactions> {
        None
    }
}

/// A channel's way to put an emoji on somebody's message.
#[async_trait]
pub trait Reactions: Send + Sync {
    /// Puts `emoji` on the message with the [`id`](crate::Incoming::id). Must be safe to repeat.
    async fn react(&self, route: &Route, id: &str, emoji: &str) -> Result<(), SendError>;
}

/// A channel's typing indicator.
#[async_trait]
pub trait Typing: Send + Sync {
    /// Shows the indicator for a few seconds. Called every four seconds while a reply is written.
    async fn show(&self, route: &Route) -> Result<(), SendError>;
}

/// A channel's way to change messages that it has sent. Both calls must be safe to repeat.
#[async_trait]
pub trait Editor: Send + Sync {
    /// Makes the message `id` show the text of `message`. That it already does is a success.
    async fn edit(&self, id: &str, message: &Outgoing) -> Result<(), SendError>;

    /// Deletes the message `id`.
    async fn delete(&self, route: &Route, id: &str) -> Result<(), SendError>;
}

/// A platform's name, limits and defaults.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ChannelInfo {
    /// The platform's name in routes and in the configuration, in lower case, such as `telegram`.
    pub id: String,
    /// The markup of the platform's messages, and their greatest length.
    pub format: Format,
    /// The least time between two of the account's calls. The default is none.
    pub pace: Duration,
    /// How long the platform drops a message whose [key](Outgoing::key) it has seen, which makes a send
    /// of unknown outcome safe to repeat. The default is not at all.
    pub deduplicates_for: Duration,
    /// How long a sender's next message is waited for, unless the configuration says otherwise.
    pub debounce: Duration,
    /// Whether replies are previewed as they are written, unless the configuration says otherwise.
    pub previews: bool,
    /// The most UTF-16 units in the [caption](OutgoingFile::caption) of a file. The default is none.
    pub max_caption_units: usize,
    /// Whether the first sender who is let in is the owner, where the configuration names none. The
    /// default is yes. Turn it off where a sender's id is not proved beyond doubt.
    pub implies_owner: bool,
    /// Whether ids that differ only in the case of ASCII letters are one sender. The channel must
    /// then give them in lower case. The default is no.
    pub ignores_case: bool,
}

impl ChannelInfo {
    /// The platform `id`, whose messages are written in `format`.
    pub fn new(id: &str, format: Format) -> Self {
        Self {
            id: id.trim().to_lowercase(),
            format,
            pace: Duration::ZERO,
            deduplicates_for: Duration::ZERO,
            debounce: Duration::ZERO,
            previews: false,
            max_caption_units: 0,
            implies_owner: true,
            ignores_case: false,
        }
    }
}

/// One message for a platform.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Outgoing {
    /// The same each time that this message is tried, and for no other.
    pub key: String,
    /// The chat.
    pub route: Route,
    /// The message's text or file.
    pub content: Content,
    /// The platform's id of the message that it answers. If that is gone, send it all the same.
    pub reply_to_id: Option<String>,
    /// If true, the message arrives without a notification. Defaults to false.
    pub silent: bool,
    /// What is offered under a text, which also names each choice. A channel may leave them out. It
    /// hands a press in as a message that addresses the bot, with the button's [`data`](Button::data).
    pub buttons: Vec<Button>,
}

impl Outgoing {
    /// A message that answers no other.
    pub fn new(key: impl Into<String>, route: Route, content: Content) -> Self {
        Self {
            key: key.into(),
            route,
            content,
            reply_to_id: None,
            silent: false,
            buttons: Vec::new(),
        }
    }
}

/// What a message holds.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::exhaustive_enums, reason = "a channel has to send or refuse every kind")]
pub enum Content {
    /// Text that fits the channel's format. It is in the format's markup, or else plain, which
    /// must be shown exactly as it is. Neither may notify a whole room.
    Text(String, Markup),
    /// A file.
    File(OutgoingFile),
    /// A file at a public `https:` address, for the platform to fetch or to link to.
    Link(String),
}

/// A file for a platform.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OutgoingFile {
    /// The file name that the chat shows.
    pub name: String,
    /// The file's media type.
    pub mime_type: String,
    /// The file's content.
    pub bytes: Bytes,
    /// Whether sound should be sent as a voice message.
    pub as_voice: bool,
    /// The text that goes with the file, as in [`Content::Text`]. Only a channel that has
    /// [room for one](ChannelInfo::max_caption_units) is given any.
    pub caption: Option<(String, Markup)>,
}

impl OutgoingFile {
    /// The stored `file`, whose content is `bytes`.
    pub fn new(file: &Attachment, bytes: impl Into<Bytes>) -> Self {
        let name = file.name.clone().unwrap_or_else(|| "file".into());
        Self {
            name,
            mime_type: file.mime_type.clone(),
            bytes: bytes.into(),
            as_voice: false,
            caption: None,
        }
    }
}

/// Why a message was not sent, or may not have been. Operators see the text: it must hold no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The message was certainly not sent, and another try may work: no connection, say.
    #[error("{0}")]
    Retryable(String),
    /// The message was not sent, and its chat has to wait this long. If several chats are told so
    /// in a row, the whole account waits.
    #[error("the platform asks for a wait of {0:?}")]
    RateLimited(Duration),
    /// The message was not sent, and the platform says that the whole account has to wait this long.
    #[error("the platform asks the whole account for a wait of {0:?}")]
    AccountLimited(Duration),
    /// The message was not sent, because of its markup. It is sent again as plain text.
    #[error("{0}")]
    BadMarkup(String),
    /// The message was not sent, and never will be: the chat is gone, say, or the bot is blocked.
    #[error("{0}")]
    Permanent(String),
    /// The message may have been sent: the request went out, and no clear answer came back.
    #[error("{0}")]
    Unknown(String),
}
