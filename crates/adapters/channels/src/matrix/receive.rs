//! Handing invitations and messages to the inbox. The stored place never passes one that is not in.

use std::convert::Infallible;
use std::pin::pin;

use cheliped_delivery::{InboundError, Inbox, InboxError, Incoming, Mention, SendError, Sender};
use cheliped_types::{ChatType, Timestamp};
use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Matrix;
use super::api::{ApiError, unless_refused};
use super::event::{Content, ENCRYPTED, Event, WRITTEN};
use super::place::reply_target;
use super::timeline::{Batch, Timeline};
use crate::backlog::Backlog;
use crate::turns::Turns;

/// How many steps may be on their way into the inbox before no further sync is asked for.
const MAX_BACKLOG: usize = 256;
/// The room's account data that says that the room has been told.
const TOLD: &str = "rs.cheliped.told_of_encryption";
/// No event has a longer id.
const MAX_ID_BYTES: usize = 255;
const NO_ENCRYPTION: &str = "I cannot read this room, because it is end-to-end encrypted. \
    Please invite me to a room without encryption.";

#[derive(Serialize, Deserialize)]
struct Cursor {
    user: String,
    since: String,
}

/// Why an event is not dealt with.
enum Failure {
    Api(ApiError),
    Inbox(InboxError),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl From<InboxError> for Failure {
    fn from(error: InboxError) -> Self {
        Self::Inbox(error)
    }
}

#[derive(Clone, Copy)]
struct Listener<'a> {
    matrix: &'a Matrix,
    inbox: &'a dyn Inbox,
    me: &'a str,
}

impl Matrix {
    pub(super) async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, InboundError> {
        let me = self.api.me().await.map_err(|error| self.api.token.explain(error))?;
        let turns = Turns::default();
        let mut backlog = Backlog::new(&turns);
        let Err(failure) = Listener { matrix: self, inbox, me }.run(&mut backlog).await;
        backlog.wind_up().await;
        Err(match failure {
            Failure::Api(error) => self.api.token.explain(error),
            Failure::Inbox(error) => error.into(),
        })
    }
}

impl<'a> Listener<'a> {
    async fn run(self, backlog: &mut Backlog<'a, (), Failure>) -> Result<Infallible, Failure> {
        let cursor =
            self.inbox.cursor().await?.and_then(|it| serde_json::from_str::<Cursor>(&it).ok());
        let mut since = match cursor.filter(|cursor| cursor.user == self.me) {
            Some(cursor) => cursor.since,
            None => {
                let batch = self.matrix.api.sync(None).await?;
                let since = batch.next_batch.clone();
                self.take(batch, None, backlog);
                while backlog.next().await.transpose()?.is_some() {}
                since
            }
        };
        self.inbox.connected();
        loop {
            let batch = {
                let mut sync = pin!(self.matrix.api.sync(Some(&since)));
                loop {
                    tokio::select! {
                        biased;
                        Some(taken) = backlog.next() => taken?,
                        batch = &mut sync, if backlog.len() < MAX_BACKLOG => break batch,
                    }
                }
            };
            if let Err(ApiError::Refused(StatusCode::BAD_REQUEST, _)) = batch {
                tracing::warn!(
                    "the homeserver no longer knows our place; what was said meanwhile is not read"
                );
                self.inbox.set_cursor("").await?;
            }
            let batch = batch?;
            let earlier = std::mem::replace(&mut since, batch.next_batch.clone());
            self.take(batch, Some(earlier), backlog);
        }
    }

    /// Has `batch` handed in, and then its place stored. Messages count only if it follows `since`.
    fn take(self, batch: Batch, since: Option<String>, backlog: &mut Backlog<'a, (), Failure>) {
        for (room, invited) in batch.rooms.invite {
            backlog.push(Some(&room.clone()), async move {
                self.consider(&room, &invited.invite_state).await
            });
        }
        for (room, joined) in batch.rooms.join {
            let Some(since) = since.clone() else { break };
            backlog.push(Some(&room.clone()), async move {
                for event in
                    self.matrix.api.new_events(&room, joined.timeline, &since, self.me).await?
                {
                    self.hand_in(&room, event).await?;
                }
                Ok(())
            });
        }
        let cursor = json!(Cursor { user: self.me.into(), since: batch.next_batch }).to_string();
        backlog.push(None, async move { Ok(self.inbox.set_cursor(&cursor).await?) });
    }

    /// Accepts an invitation from somebody who would be answered in that room, and declines any other.
    async fn consider(self, room: &str, state: &Timeline) -> Result<(), Failure> {
        let Self { matrix, inbox, me } = self;
        let Some(invitation) = state.events.iter().find(|it| it.is_invitation_of(me)) else {
            return Ok(());
        };
        let (inviter, is_direct) = (&invitation.sender, invitation.content.is_direct);
        let is_welcome = match &matrix.joinable {
            Some(rooms) if super::invitation::is_listed(&matrix.api, rooms, room).await => true,
            // Whoever runs the bot may still join by hand.
            Some(_) => return Ok(()),
            None => inbox.admits(&message(room, inviter, is_direct, None)).await?,
        };
        if !is_welcome {
            tracing::info!(
                room,
                inviter,
                "declining an invitation that the access policy does not allow"
            );
        } else if is_direct {
            matrix.note_direct_chat(room, inviter).await?;
        }
        let path = ["rooms", room, if is_welcome { "join" } else { "leave" }];
        match matrix.api.write::<IgnoredAny>(Method::POST, &path, &json!({})).await {
            // The inviter's server may be gone for good, which must not stop all other rooms.
            Err(error @ (ApiError::Refused(..) | ApiError::Other(SendError::Unknown(_)))) => {
                tracing::warn!(room, error = %SendError::from(error), "cannot answer an invitation");
                Ok(())
            }
            other => Ok(other.map(drop)?),
        }
    }

    async fn hand_in(self, room: &str, event: Event) -> Result<(), Failure> {
        let is_written = WRITTEN.contains(&&*event.r#type) || event.r#type == ENCRYPTED;
        if !is_written || event.sender == self.me || event.unsigned.redacted_because.is_some() {
            return Ok(());
        }
        let is_direct = self.matrix.is_direct_chat(room, &event.sender).await?;
        if event.r#type == ENCRYPTED {
            let is_heard =
                self.inbox.admits(&message(room, &event.sender, is_direct, None)).await?;
            if is_heard {
                self.tell_of_encryption(room).await?;
            }
            return Ok(());
        }
        let Some(id) = event.content.replaces() else {
            return Ok(self
                .inbox
                .accept(self.read(room, is_direct, &event, &event.content).await?)
                .await?);
        };
        // Anyone can claim to replace any event.
        let original =
            self.fetch(room, id).await?.filter(|original| original.sender == event.sender);
        let Some((original, content)) = original.zip(event.content.new_content) else {
            return Ok(());
        };
        let mut edit = self.read(room, is_direct, &original, &content).await?;
        edit.edited = Some(Timestamp::from_millis(original.origin_server_ts));
        Ok(self.inbox.accept(edit).await?)
    }

    /// The message `event`, which says `content`.
    async fn read(
        self,
        room: &str,
        is_direct: bool,
        event: &Event,
        content: &Content,
    ) -> Result<Incoming, ApiError> {
        let root = event.content.thread_root();
        let mut message = message(room, &event.sender, is_direct, root);
        let answered = match event.content.answers() {
            Some(id) => self.fetch(room, id).await?,
            None => None,
        };
        message.mention = match content.mention(self.me) {
            _ if answered.as_ref().is_some_and(|it| it.sender == self.me) => Mention::Us,
            Mention::Nobody if root.is_some() => Mention::Thread,
            other => other,
        };
        message.id.clone_from(&event.event_id);
        message.sender.is_bot = content.is_notice();
        message.text = content.words();
        // A reply addresses the bot without its name, so its first words are not that name.
        if message.mention == Mention::Us
            && (answered.is_none() || message.text.starts_with('@'))
            && let Some(command) = command_after_name(&message.text)
        {
            message.text = command.into();
        }
        message.files.extend(content.file());
        if let Some(Event { content, .. }) =
            answered.filter(|it| it.unsigned.redacted_because.is_none())
        {
            message.quoted = Some(content.words()).filter(|it| !it.is_empty());
            message.quoted_files.extend(content.file());
        }
        Ok(message)
    }

    async fn fetch(self, room: &str, id: &str) -> Result<Option<Event>, ApiError> {
        // A request for such an id could fail each time, and hold up the room.
        if id.len() > MAX_ID_BYTES {
            return Ok(None);
        }
        unless_refused(self.matrix.api.get(&["rooms", room, "event", id], &[]).await)
    }

    async fn tell_of_encryption(self, room: &str) -> Result<(), ApiError> {
        let api = &self.matrix.api;
        let mark = ["user", self.me, "rooms", room, "account_data", TOLD];
        if unless_refused(api.get::<IgnoredAny>(&mark, &[]).await)?.is_none() {
            let notice = json!({ "msgtype": "m.notice", "body": NO_ENCRYPTION });
            unless_refused(api.put_event(room, "m.room.message", TOLD, &notice).await)?;
            unless_refused(
                api.write::<IgnoredAny>(Method::PUT, &mark, &json!({ "told": true })).await,
            )?;
        }
        Ok(())
    }
}

/// An empty message of `sender` in `room`, which addresses the bot.
fn message(room: &str, sender: &str, is_direct: bool, root: Option<&str>) -> Incoming {
    let reply_to = reply_target(room, is_direct.then_some(sender), root);
    let message = Incoming::new("", reply_to, Sender::new(sender, sender), "");
    let mut message = if is_direct { message } else { message.in_room(ChatType::Group, room) };
    (message.session_thread, message.mention) = (root.map(Into::into), Mention::Us);
    message
}

/// Clients write a mention at the start of a message as `Name: `.
fn command_after_name(text: &str) -> Option<&str> {
    let (name, rest) = text.split_once(' ')?;
    let rest = if name.starts_with('@') {
        rest
    } else {
        text.split_once(": ").filter(|(name, _)| name.split(' ').count() <= 3)?.1
    };
    Some(rest.trim_start()).filter(|rest| rest.starts_with('/') && !text.starts_with('/'))
}
