//! Turns Discord's messages into the inbox's.

use cheliped_delivery::{InboundError, Inbox, Incoming, Mention, SendError, Sender};
use cheliped_types::{ChatType, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Discord;
use super::api::Entity;
use super::content::Content;
use crate::recipient::{Recipient, command_first};

/// The types of message that somebody writes: an ordinary one, a reply, and an app's two kinds of
/// answer to a command.
const WRITTEN: [u32; 4] = [0, 19, 20, 23];
/// An id holds the milliseconds since this time.
const EPOCH_MS: i64 = 1_420_070_400_000;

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
    /// An update without it has only added a link's preview.
    pub(super) edited_timestamp: Option<IgnoredAny>,
    #[serde(default)]
    mentions: Vec<Entity>,
    #[serde(default)]
    mention_roles: Vec<String>,
    referenced_message: Option<Answered>,
    #[serde(flatten)]
    content: Content,
    /// It is a command or a press, and so meant for us.
    #[serde(skip)]
    is_addressed: bool,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub(super) id: String,
    username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Member {
    /// Only in an interaction.
    pub(super) user: Option<User>,
    nick: Option<String>,
    roles: Vec<String>,
}

#[derive(Deserialize)]
struct Answered {
    author: Entity,
    #[serde(flatten)]
    content: Content,
}

impl Discord {
    /// Hands `post` to `inbox`, if it is for the bot `me` to read. `Ok` means that it is dealt with.
    pub(super) async fn take(
        &self,
        post: Post,
        me: &str,
        inbox: &dyn Inbox,
    ) -> Result<(), InboundError> {
        let is_empty =
            post.content.words(&post.content.content).is_empty() && post.content.files().is_empty();
        if is_empty || post.author.id == me || !WRITTEN.contains(&post.r#type) {
            return Ok(());
        }
        match self.read(post, me).await {
            Ok(message) => inbox.accept(message).await?,
            Err(SendError::Permanent(error)) => {
                tracing::warn!(error, "passing over a Discord message from an unknown channel");
            }
            Err(error) => return Err(self.api.token.explain(error)),
        }
        Ok(())
    }

    async fn read(&self, mut post: Post, me: &str) -> Result<Incoming, SendError> {
        let Some(guild) = &post.guild_id else {
            self.api.direct_chats.insert(&post.author.id, post.channel_id.clone());
            return Ok(post.incoming(me, None));
        };
        if !post.mention_roles.is_empty()
            && let Some(role) = self.api.own_role(guild, me).await?
            && post.mention_roles.contains(&role)
        {
            post.is_addressed = true;
            post.content.content =
                post.content.content.replace(&format!("<@&{role}>"), &format!("<@{me}>"));
        }
        let parent = self.api.parent(&post.channel_id).await?;
        Ok(post.incoming(me, parent))
    }
}

impl Post {
    pub(super) fn addressed(
        id: String,
        channel_id: String,
        guild_id: Option<String>,
        author: User,
        member: Member,
        text: String,
    ) -> Self {
        let mut content = Content::default();
        content.content = text;
        Self {
            id,
            channel_id,
            guild_id,
            r#type: 0,
            author,
            member,
            webhook_id: None,
            edited_timestamp: None,
            mentions: Vec::new(),
            mention_roles: Vec::new(),
            referenced_message: None,
            content,
            is_addressed: true,
        }
    }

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

        let text = self.content.words(&command_first(&self.content.content, me));
        let written_at =
            self.id.parse::<i64>().map(|id| Timestamp::from_millis((id >> 22) + EPOCH_MS));
        let mut message = Incoming::new(self.id, to, sender, text);
        if let Some(guild) = self.guild_id {
            message = message.in_room(ChatType::Channel, &self.channel_id);
            message.rooms = vec![guild.clone(), parent.clone().unwrap_or(self.channel_id)];
            (message.guild_id, message.parent_id, message.mention) = (Some(guild), parent, mention);
        }
        if let Some(Answered { content, .. }) = &self.referenced_message {
            message.quoted = Some(content.words(&content.content)).filter(|it| !it.is_empty());
            message.quoted_files = content.files();
        }
        message.files = self.content.files();
        message.edited = self.edited_timestamp.and(written_at.ok());
        message
    }

    fn mention(&self, me: &str) -> Mention {
        let answered = self.referenced_message.as_ref().map(|message| &message.author);
        if self.is_addressed || self.mentions.iter().chain(answered).any(|user| user.id == me) {
            Mention::Us
        } else if self.mentions.is_empty() && self.mention_roles.is_empty() {
            Mention::Nobody
        } else {
            Mention::Others
        }
    }
}
