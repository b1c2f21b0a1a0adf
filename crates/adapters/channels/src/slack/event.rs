//! Turns the events of either transport into messages for the inbox.

use std::time::Duration;

use cheliped_delivery::{InboundError, Inbox, Incoming, IncomingFile, Mention, SendError, Sender};
use cheliped_types::ChatType;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::api::Identity;
use super::{Slack, text};
use crate::recipient::{Recipient, command_first};

/// Slack wants an acknowledgement within three seconds, and a name is not worth missing that.
const NAME_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Callback {
    team_id: Option<String>,
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    #[serde(alias = "app_mention")]
    Message(Box<Post>),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Post {
    channel: String,
    ts: String,
    #[serde(default)]
    text: String,
    subtype: Option<String>,
    /// `app_mention` lacks it.
    channel_type: Option<String>,
    user: Option<String>,
    bot_id: Option<String>,
    username: Option<String>,
    thread_ts: Option<String>,
    parent_user_id: Option<String>,
    edited: Option<serde::de::IgnoredAny>,
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    url_private: Option<String>,
    name: Option<String>,
    mimetype: Option<String>,
}

impl Slack {
    /// Hands the message in `payload`, if there is one, to `inbox`. `Ok` means that the event may be
    /// acknowledged. Its place among its chat's messages is taken by the call, not by the future.
    pub(super) fn take<'a>(
        &'a self,
        payload: &RawValue,
        inbox: &'a dyn Inbox,
    ) -> impl Future<Output = Result<(), InboundError>> + use<'a> {
        let post = match serde_json::from_str(payload.get()) {
            Ok(Callback { team_id, event: Event::Message(post) }) if post.is_new_message() => {
                Some((self.turns.take(&post.channel), post, team_id))
            }
            Ok(_) => None,
            Err(error) => {
                tracing::warn!(%error, "passing over a Slack event that cannot be read");
                None
            }
        };
        async move {
            let Some((turn, post, team_id)) = post else { return Ok(()) };
            turn.wait().await;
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
        let text = command_first(&text::readable(&post.text), &me.user_id);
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
        message.files = (post.files.into_iter())
            .filter_map(|file| Some(IncomingFile::new(file.url_private?, file.name, file.mimetype)))
            .collect();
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
    /// Whether somebody has just written it. Edits, joins and the like come as messages too.
    fn is_new_message(&self) -> bool {
        const WRITTEN: [&str; 4] = ["bot_message", "file_share", "me_message", "thread_broadcast"];
        self.edited.is_none() && self.subtype.as_deref().is_none_or(|it| WRITTEN.contains(&it))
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
        if people.any(|id| id == Some(me)) {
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
