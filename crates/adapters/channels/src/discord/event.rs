//! Turns Discord's messages into the inbox's.

use cheliped_delivery::{InboundError, Inbox, Incoming, IncomingFile, Mention, SendError, Sender};
use cheliped_types::ChatType;
use serde::Deserialize;

use super::Discord;
use super::api::Entity;
use crate::recipient::{Recipient, command_first};

/// The types of message that somebody writes: an ordinary one, and a reply.
const WRITTEN: [u32; 2] = [0, 19];

#[derive(Deserialize)]
pub(super) struct Post {
    id: String,
    pub(super) channel_id: String,
    guild_id: Option<String>,
    r#type: u32,
    author: User,
    #[serde(default)]
    member: Member,
    webhook_id: Option<String>,
    content: String,
    #[serde(default)]
    mentions: Vec<Entity>,
    #[serde(default)]
    mention_roles: Vec<String>,
    #[serde(default)]
    attachments: Vec<Attachment>,
    referenced_message: Option<Answered>,
}

#[derive(Deserialize)]
struct User {
    id: String,
    username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    nick: Option<String>,
    roles: Vec<String>,
}

#[derive(Deserialize)]
struct Attachment {
    url: String,
    filename: Option<String>,
    content_type: Option<String>,
}

#[derive(Deserialize)]
struct Answered {
    author: Entity,
    content: String,
}

impl Discord {
    /// Hands `post` to `inbox`, if it is for the bot `me` to read. `Ok` means that it is dealt with.
    pub(super) async fn take(
        &self,
        post: Post,
        me: &str,
        inbox: &dyn Inbox,
    ) -> Result<(), InboundError> {
        let is_empty = post.content.trim().is_empty() && post.attachments.is_empty();
        if is_empty || post.author.id == me || !WRITTEN.contains(&post.r#type) {
            return Ok(());
        }
        let parent = if post.guild_id.is_some() {
            self.api.parent(&post.channel_id).await
        } else {
            self.api.direct_chats.insert(&post.author.id, post.channel_id.clone());
            Ok(None)
        };
        match parent {
            Ok(parent) => inbox.accept(post.incoming(me, parent)).await?,
            Err(SendError::Permanent(error)) => {
                tracing::warn!(error, "passing over a Discord message from an unknown channel");
            }
            Err(error) => return Err(self.api.token.explain(error)),
        }
        Ok(())
    }
}

impl Post {
    fn incoming(self, me: &str, parent: Option<String>) -> Incoming {
        let mention = self.mention(me);
        let author = self.author;
        let to = match self.guild_id {
            Some(_) => Recipient::Channel(&self.channel_id).target(),
            None => Recipient::User(&author.id).target(),
        };
        let name = self.member.nick.or(author.global_name).unwrap_or(author.username);
        let mut sender = Sender::new(author.id, name);
        sender.is_bot = author.bot || self.webhook_id.is_some();
        sender.roles = self.member.roles;

        let mut message = Incoming::new(self.id, to, sender, command_first(&self.content, me));
        if let Some(guild) = self.guild_id {
            message = message.in_room(ChatType::Channel, &self.channel_id);
            message.rooms = vec![guild.clone(), parent.clone().unwrap_or(self.channel_id)];
            (message.guild_id, message.parent_id, message.mention) = (Some(guild), parent, mention);
        }
        message.quoted = self.referenced_message.map(|it| it.content).filter(|it| !it.is_empty());
        message.files = (self.attachments.into_iter())
            .map(|file| IncomingFile::new(file.url, file.filename, file.content_type))
            .collect();
        message
    }

    fn mention(&self, me: &str) -> Mention {
        let answered = self.referenced_message.as_ref().map(|message| &message.author);
        if self.mentions.iter().chain(answered).any(|user| user.id == me) {
            Mention::Us
        } else if self.mentions.is_empty() && self.mention_roles.is_empty() {
            Mention::Nobody
        } else {
            Mention::Others
        }
    }
}
