//! A message as a channel hands it in.

use cheliped_types::{ChatType, Timestamp};

use crate::Target;

/// A message that somebody wrote. The account's own messages are never handed on.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Incoming {
    /// The platform's id for the message, unique in its chat. It is the same in every event that
    /// reports the message, and is what a reply gives as [`reply_to_id`](crate::Outgoing::reply_to_id).
    pub id: String,
    /// Where a reply goes.
    pub reply_to: Target,
    /// The kind of chat.
    pub chat_type: ChatType,
    /// What the session is named after: the sender's id in a direct chat, else the room's.
    pub peer_id: String,
    /// Who wrote the message.
    pub sender: Sender,
    /// The text, without the platform's escapes. A command stands first, with no mention of the bot.
    pub text: String,
    /// The thread within the peer that has a session of its own.
    pub session_thread: Option<String>,
    /// The room that the peer is a thread of, where a thread is a room too.
    pub parent_id: Option<String>,
    /// The Discord server.
    pub guild_id: Option<String>,
    /// The Slack workspace.
    pub team_id: Option<String>,
    /// The ids under which the configuration knows the room, outermost first: a group and its
    /// topic, or a server and its channel.
    pub rooms: Vec<String>,
    /// Whom the message addresses.
    pub mention: Mention,
    /// The text of the message that this one answers.
    pub quoted: Option<String>,
    /// The files of the message that this one answers.
    pub quoted_files: Vec<IncomingFile>,
    /// If this is the new text of a message that has been edited, when that was first written.
    pub edited: Option<Timestamp>,
    /// The files that came with the message.
    pub files: Vec<IncomingFile>,
    /// Whether more is likely to follow at once: the rest of a long text, or of an album.
    pub continues: bool,
}

impl Incoming {
    /// The message `id` in a direct chat with `sender`.
    pub fn new(
        id: impl Into<String>,
        reply_to: Target,
        sender: Sender,
        text: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            reply_to,
            chat_type: ChatType::Direct,
            peer_id: sender.id.clone(),
            sender,
            text: text.into(),
            session_thread: None,
            parent_id: None,
            guild_id: None,
            team_id: None,
            rooms: Vec::new(),
            mention: Mention::Undetectable,
            quoted: None,
            quoted_files: Vec::new(),
            edited: None,
            files: Vec::new(),
            continues: false,
        }
    }

    /// The message's own files, and then those of the message that it answers.
    pub fn all_files(&self) -> impl Iterator<Item = &IncomingFile> {
        self.files.iter().chain(&self.quoted_files)
    }

    /// The same, written in the room `id`.
    #[must_use]
    pub fn in_room(self, chat_type: ChatType, id: impl Into<String>) -> Self {
        let peer_id = id.into();
        Self { chat_type, rooms: vec![peer_id.clone()], peer_id, ..self }
    }
}

/// Who wrote a message.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sender {
    /// The platform's id for the sender, which allowlists name.
    pub id: String,
    /// The sender's display name, which proves nothing about who they are.
    pub name: String,
    /// Whether the sender is a program.
    pub is_bot: bool,
    /// The ids of the sender's roles on the server.
    pub roles: Vec<String>,
}

impl Sender {
    /// A person.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), ..Self::default() }
    }
}

/// Whom a message in a room addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mention {
    /// The platform cannot tell, so no mention is required.
    Undetectable,
    /// Nobody.
    Nobody,
    /// Nobody, but it is in a thread, which counts as a mention once the bot has a session there.
    Thread,
    /// Others, and not the bot.
    Others,
    /// The bot, by its name or by answering it.
    Us,
}

/// A file that came with a message, and has not been fetched.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IncomingFile {
    /// What [`Inbound::download`](crate::Inbound::download) needs to fetch it.
    pub locator: String,
    /// The name that the sender gave the file.
    pub name: Option<String>,
    /// The media type that the platform claims for the file.
    pub mime_type: Option<String>,
}

impl IncomingFile {
    /// The file at `locator`.
    pub fn new(
        locator: impl Into<String>,
        name: Option<String>,
        mime_type: Option<String>,
    ) -> Self {
        Self { locator: locator.into(), name, mime_type }
    }
}
