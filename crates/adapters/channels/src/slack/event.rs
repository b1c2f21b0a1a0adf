//! Turns the events of either transport into messages for the inbox.

use std::time::Duration;

use cheliped_delivery::{InboundError, Inbox, Incoming, Mention, SendError, Sender};
use cheliped_types::{ChatType, Timestamp};
use serde::Deserialize;
use tokio::time::timeout;

use super::Slack;
use super::api::Identity;
use super::blocks::{self, Attachment, File, Node};
use super::interaction::{Press, SlashCommand};
use crate::recipient::{Recipient, command_first};
use crate::transport::parse;

/// Slack wants an acknowledgement within three seconds, and a name is not worth missing that.
const NAME_TIMEOUT: Duration = Duration::from_secs(1);

/// What Slack sends, by either transport.
#[derive(Deserialize)]
#[serde(untagged)]
enum Payload {
    Callback { team_id: Option<String>, event: Event },
    Press(Press),
    Command(SlashCommand),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    #[serde(alias = "app_mention")]
    Message(Box<Post>),
    ChannelIdChanged {
        old_channel_id: String,
        new_channel_id: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Post {
    channel: String,
    ts: String,
    text: String,
    subtype: Option<String>,
    /// `app_mention` lacks it.
    channel_type: Option<String>,
    user: Option<String>,
    bot_id: Option<String>,
    username: Option<String>,
    pub(super) thread_ts: Option<String>,
    parent_user_id: Option<String>,
    edited: Option<serde::de::IgnoredAny>,
    files: Vec<File>,
    blocks: Vec<Node>,
    attachments: Vec<Attachment>,
    /// Of `message_changed`, the message after and before the change.
    message: Option<Box<Post>>,
    previous_message: Option<Box<Post>>,
    /// It is a command or a press, and so meant for us.
    #[serde(skip)]
    is_addressed: bool,
}

/// What there is to hand in.
enum Work {
    Post(Box<Post>, Option<String>),
    Moved { from: String, to: String },
}

impl Payload {
    fn work(self, inbox: &dyn Inbox) -> Option<Work> {
        Some(match self {
            Self::Callback { team_id, event: Event::Message(post) } => {
                Work::Post(post.written()?, team_id)
            }
            Self::Callback {
                event: Event::ChannelIdChanged { old_channel_id, new_channel_id },
                ..
            } => Work::Moved { from: old_channel_id, to: new_channel_id },
            Self::Callback { .. } => return None,
            Self::Press(press) => Work::Post(press.post()?.into(), press.team.map(|team| team.id)),
            Self::Command(command) => {
                Work::Post(command.post(&inbox.commands()).into(), command.team_id)
            }
        })
    }
}

impl Slack {
    /// Hands the message in `payload`, if there is one, to `inbox`. `Ok` means that the event may be
    /// acknowledged. Its place among its chat's messages is taken by the call, not by the future.
    pub(super) fn take<'a>(
        &'a self,
        payload: &[u8],
        inbox: &'a dyn Inbox,
    ) -> impl Future<Output = Result<(), InboundError>> + use<'a> {
        let payload = parse::<Payload>(payload).inspect_err(
            |error| tracing::warn!(%error, "passing over a Slack event that cannot be read"),
        );
        let work = payload.ok().and_then(|payload| payload.work(inbox)).map(|work| match &work {
            Work::Post(post, _) => (self.turns.take(&post.channel), work),
            Work::Moved { to, .. } => (self.turns.take(to), work),
        });
        async move {
            let Some((turn, work)) = work else { return Ok(()) };
            turn.wait().await;
            let (post, team_id) = match work {
                Work::Post(post, team_id) => (post, team_id),
                Work::Moved { from, to } => return Ok(inbox.room_moved(&from, &to).await?),
            };
            match self.read(*post, team_id).await {
                Ok(Some(message)) => inbox.accept(message).await?,
                Ok(None) => {}
                Err(SendError::Permanent(error)) => {
                    tracing::warn!(error, "passing over a Slack message from an unknown chat");
                }
                Err(error) => return Err(self.api.bot.explain(error)),
            }
            Ok(())
        }
    }

    async fn read(&self, post: Post, team: Option<String>) -> Result<Option<Incoming>, SendError> {
        let me = self.me.get_or_try_init(|| self.api.identity()).await?;
        let Some(author) = post.author(me) else { return Ok(None) };
        let chat_type = self.chat_type(&post).await?;
        let name = match (&post.user, &post.username) {
            (Some(user), _) => timeout(NAME_TIMEOUT, self.api.name(user)).await.ok().flatten(),
            (None, name) => name.clone(),
        };
        let mut sender = Sender::new(author, name.as_deref().unwrap_or(author));
        sender.is_bot = post.bot_id.is_some();

        let thread = post.thread_ts.clone().filter(|root| *root != post.ts);
        let mut lines = vec![command_first(&blocks::words(&post.text, &post.blocks), &me.user_id)];
        lines.extend(post.attachments.iter().map(Attachment::words));
        let mut files = Vec::new();
        for file in post.files.iter().chain(post.attachments.iter().flat_map(|it| &it.files)) {
            match file.incoming() {
                Ok(file) => files.push(file),
                // A repeat of the event may well have the file, and must have the same text.
                Err(why) => lines.extend(post.text.is_empty().then_some(why)),
            }
        }
        let text = blocks::joined(lines, "\n");
        let is_direct = chat_type == ChatType::Direct;
        let to =
            if is_direct { Recipient::User(author) } else { Recipient::Channel(&post.channel) };
        let mut message = Incoming::new(&post.ts, to.target().thread(thread.clone()), sender, text);
        if is_direct {
            self.api.direct_chats.insert(author, post.channel.clone());
        } else {
            message = message.in_room(chat_type, &post.channel);
            message.mention = post.mention(&me.user_id, thread.is_some());
            message.session_thread = thread;
        }
        message.team_id = team;
        message.files = files;
        let seconds = post.ts.split('.').next().and_then(|it| it.parse::<i64>().ok()).unwrap_or(0);
        message.edited = post.edited.map(|_| Timestamp::from_millis(seconds.saturating_mul(1000)));
        Ok((!message.text.is_empty() || !message.files.is_empty()).then_some(message))
    }

    async fn chat_type(&self, post: &Post) -> Result<ChatType, SendError> {
        let told = match post.channel_type.as_deref() {
            Some("im" | "app_home") => ChatType::Direct,
            Some("mpim") => ChatType::Group,
            Some(_) => ChatType::Channel,
            None => return Ok(self.api.chat_type(&post.channel).await?),
        };
        self.api.chat_types.insert(&post.channel, told);
        Ok(told)
    }
}

impl Post {
    pub(super) fn addressed(channel: &str, id: &str, user: &str, text: String) -> Self {
        let (channel, ts, user) = (channel.into(), id.into(), Some(user.into()));
        Self { channel, ts, user, text, is_addressed: true, ..Self::default() }
    }

    /// What somebody has just written or edited. Joins and the like come as messages too, and so
    /// does a link's preview, as a change.
    fn written(mut self: Box<Self>) -> Option<Box<Self>> {
        const WRITTEN: [&str; 4] = ["bot_message", "file_share", "me_message", "thread_broadcast"];
        if let Some(mut new) = self.message.take() {
            let is_same = self.previous_message.is_some_and(|old| old.text == new.text);
            (new.channel, new.channel_type) = (self.channel, self.channel_type);
            self = Some(new).filter(|new| new.edited.is_some() && !is_same)?;
        }
        let is_written = self.subtype.as_deref().is_none_or(|it| WRITTEN.contains(&it));
        (is_written && !self.channel.is_empty() && !self.ts.is_empty()).then_some(self)
    }

    /// Who wrote it, unless we did.
    fn author(&self, me: &Identity) -> Option<&str> {
        let is_ours = self.user.as_ref() == Some(&me.user_id)
            || (self.bot_id.is_some() && self.bot_id == me.bot_id);
        self.user.as_deref().or(self.bot_id.as_deref()).filter(|_| !is_ours)
    }

    /// Judged by the text and not by the kind of event, so that both kinds agree.
    fn mention(&self, me: &str, is_in_thread: bool) -> Mention {
        let mut people = self.text.split("<@").skip(1).map(|rest| rest.split(['>', '|']).next());
        if self.is_addressed || people.any(|id| id == Some(me)) {
            Mention::Us
        } else if self.text.contains("<@") || self.text.contains("<!subteam^") {
            Mention::Others
        } else if !is_in_thread {
            Mention::Nobody
        } else if self.parent_user_id.as_deref() == Some(me) {
            Mention::Us
        } else {
            Mention::Thread
        }
    }
}
