//! One connection to Discord's gateway.
//!
//! Discord has no acknowledgements. A message that the inbox refuses ends the connection, and the
//! next one resumes from before it.

use std::time::Duration;

use cheliped_delivery::{InboundError, Inbox};
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout};

use super::Discord;
use super::event::Post;
use super::interaction::Interaction;
use super::session::{Progress, Session};
use crate::socket::{Frame, Socket};
use crate::transport::parse;
use crate::turns::MAX_PENDING;

const DISPATCH: u8 = 0;
const HEARTBEAT: u8 = 1;
const IDENTIFY: u8 = 2;
const RESUME: u8 = 6;
const RECONNECT: u8 = 7;
const INVALID_SESSION: u8 = 9;
const HELLO: u8 = 10;
const HEARTBEAT_ACK: u8 = 11;

/// For Discord's greeting, and for the inbox to take what is left when a connection ends.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
struct Payload<'a> {
    op: u8,
    s: Option<u64>,
    t: Option<String>,
    #[serde(borrow)]
    d: Option<&'a RawValue>,
}

impl Payload<'_> {
    fn data<T: DeserializeOwned>(&self) -> Option<T> {
        parse(self.d?.get().as_bytes())
            .inspect_err(|error| tracing::warn!(%error, self.t, "passing over a Discord event"))
            .ok()
    }
}

#[derive(Deserialize)]
struct Hello {
    heartbeat_interval: u32,
}

#[derive(Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: String,
}

#[derive(Deserialize)]
struct Entrance {
    url: String,
    session_start_limit: StartLimit,
}

#[derive(Deserialize)]
struct StartLimit {
    remaining: u32,
    reset_after: u64,
}

/// Receives as the bot `me`. Returns `Ok` when Discord retires a connection that was healthy.
pub(super) async fn run(
    discord: &Discord,
    me: &str,
    inbox: &dyn Inbox,
) -> Result<(), InboundError> {
    let progress = Progress::load(inbox, me).await?;
    let mut connection = Connection {
        socket: open(discord, progress.session.as_ref()).await?,
        discord,
        me,
        inbox,
        progress,
        pending: FuturesUnordered::new(),
        interval: None,
        next_beat: Instant::now() + TIMEOUT,
        pulse: Pulse::NotTaken,
    };
    let end = connection.serve().await;
    connection.wind_up().await;
    end
}

async fn open(discord: &Discord, session: Option<&Session>) -> Result<Socket, InboundError> {
    let api = &discord.api;
    let address = |url: &str| format!("{}/?v=10&encoding=json", url.trim_end_matches('/'));
    if let Some(session) = session
        && let Ok(socket) = Socket::open(&api.http, &address(&session.url)).await
    {
        return Ok(socket);
    }
    let entrance = api.call(Method::GET, "gateway/bot", None).await;
    let Entrance { url, session_start_limit: limit } =
        entrance.map_err(|failure| api.token.explain(failure))?;
    // Discord resets the token of a bot that goes over this limit.
    if session.is_none() && limit.remaining == 0 {
        return Err(InboundError::RateLimited(Duration::from_millis(limit.reset_after)));
    }
    Socket::open(&api.http, &address(&url)).await
}

#[derive(PartialEq)]
enum Pulse {
    NotTaken,
    Awaited,
    Answered,
}

struct Connection<'a> {
    discord: &'a Discord,
    me: &'a str,
    inbox: &'a dyn Inbox,
    socket: Socket,
    progress: Progress,
    /// Each yields its event's number once that is dealt with.
    pending: FuturesUnordered<BoxFuture<'a, Result<u64, InboundError>>>,
    /// Between heartbeats. Discord's greeting tells it.
    interval: Option<Duration>,
    next_beat: Instant,
    pulse: Pulse,
}

impl Connection<'_> {
    async fn serve(&mut self) -> Result<(), InboundError> {
        loop {
            tokio::select! {
                Some(taken) = self.pending.next() => {
                    // What came after a refused message must not get in before it.
                    self.progress.finish(taken.inspect_err(|_| self.pending.clear())?);
                }
                frame = self.socket.next(), if self.pending.len() < MAX_PENDING => match frame? {
                    Frame::Text(text) => match serde_json::from_str(&text) {
                        Ok(Payload { op: RECONNECT, .. }) => return self.retired(),
                        Ok(payload) => self.read(&payload).await?,
                        Err(error) => tracing::warn!(%error, "passing over a frame from Discord"),
                    },
                    Frame::Other => {}
                    Frame::Closed(code) => return Err(self.closed(code)),
                },
                () = sleep_until(self.next_beat) => self.keep_alive().await?,
            }
        }
    }

    /// Lets the inbox take what has arrived, for the session may not be resumable.
    async fn wind_up(mut self) {
        drop(self.socket);
        let rest = async {
            while let Some(Ok(seq)) = self.pending.next().await {
                self.progress.finish(seq);
            }
        };
        let _ = timeout(TIMEOUT, rest).await;
        self.pending.clear();
        if let Err(error) = self.progress.store(self.inbox).await {
            tracing::warn!(%error, "cannot store the place in Discord's events");
        }
    }

    async fn read(&mut self, payload: &Payload<'_>) -> Result<(), InboundError> {
        match (payload.op, payload.s) {
            (DISPATCH, Some(seq)) => self.dispatch(seq, payload).await?,
            (HELLO, _) => {
                self.greet(payload.data().ok_or_else(|| failed("gave no greeting"))?).await?
            }
            (HEARTBEAT, _) => self.beat().await?,
            (HEARTBEAT_ACK, _) => self.pulse = Pulse::Answered,
            (INVALID_SESSION, _) => {
                let can_resume = payload.data() == Some(true);
                self.progress.session.take_if(|_| !can_resume);
                return Err(failed("ended the session"));
            }
            _ => {}
        }
        Ok(())
    }

    async fn greet(&mut self, hello: Hello) -> Result<(), InboundError> {
        let interval = Duration::from_millis(hello.heartbeat_interval.into());
        self.interval = Some(interval);
        // The first beat comes at random, so that clients that reconnect together drift apart.
        self.next_beat = Instant::now() + interval.mul_f64(fastrand::f64());
        let token = self.discord.api.token.expose();
        let (op, data) = match &self.progress.session {
            Some(Session { id, seq, .. }) => {
                (RESUME, json!({ "token": token, "session_id": id, "seq": seq }))
            }
            None => {
                let intents = self.discord.intents;
                let os = std::env::consts::OS;
                let client = json!({ "os": os, "browser": "cheliped", "device": "cheliped" });
                (IDENTIFY, json!({ "token": token, "intents": intents, "properties": client }))
            }
        };
        self.socket.send(json!({ "op": op, "d": data })).await
    }

    async fn dispatch(&mut self, seq: u64, payload: &Payload<'_>) -> Result<(), InboundError> {
        self.progress.begin(seq);
        match payload.t.as_deref() {
            Some("READY") => {
                let Ready { session_id: id, resume_gateway_url: url } =
                    payload.data().ok_or_else(|| failed("named no session"))?;
                self.progress.session = Some(Session { bot: self.me.into(), id, url, seq });
                self.progress.store(self.inbox).await?;
                self.inbox.connected();
            }
            Some("RESUMED") => self.inbox.connected(),
            Some("INTERACTION_CREATE") if let Some(interaction) = payload.data::<Interaction>() => {
                let Self { discord, me, inbox, .. } = *self;
                let turn = discord.turns.take(&interaction.channel_id);
                self.pending.push(Box::pin(async move {
                    discord.acknowledge(&interaction).await;
                    let Some(post) = interaction.post() else { return Ok(seq) };
                    turn.wait().await;
                    discord.take(post, me, inbox).await.map(|()| seq)
                }));
                return Ok(());
            }
            Some(kind @ ("MESSAGE_CREATE" | "MESSAGE_UPDATE"))
                if let Some(post) = payload.data::<Post>()
                    && (kind == "MESSAGE_CREATE" || post.edited_timestamp.is_some()) =>
            {
                let Self { discord, me, inbox, .. } = *self;
                let turn = discord.turns.take(&post.channel_id);
                self.pending.push(Box::pin(async move {
                    turn.wait().await;
                    discord.take(post, me, inbox).await.map(|()| seq)
                }));
                return Ok(());
            }
            _ => {}
        }
        self.progress.finish(seq);
        Ok(())
    }

    async fn keep_alive(&mut self) -> Result<(), InboundError> {
        let interval = self.interval.filter(|_| self.pulse != Pulse::Awaited);
        let interval = interval.ok_or_else(|| failed("has stopped answering"))?;
        self.progress.store(self.inbox).await?;
        (self.next_beat, self.pulse) = (Instant::now() + interval, Pulse::Awaited);
        self.beat().await
    }

    /// Owns up only to events that are dealt with, since we may yet ask for the others again.
    async fn beat(&mut self) -> Result<(), InboundError> {
        let seq = self.progress.session.as_ref().map(|session| session.seq);
        self.socket.send(json!({ "op": HEARTBEAT, "d": seq })).await
    }

    /// A connection that is retired before its first heartbeat has failed, lest we spin.
    fn retired(&self) -> Result<(), InboundError> {
        match self.pulse {
            Pulse::NotTaken => Err(failed("asked for a new connection")),
            Pulse::Awaited | Pulse::Answered => Ok(()),
        }
    }

    fn closed(&mut self, code: Option<u16>) -> InboundError {
        let misconfigured = InboundError::misconfigured;
        if let Some(4003 | 4004 | 4007 | 4009..=4014) = code {
            self.progress.session = None;
        }
        let token = &self.discord.api.token;
        match code {
            Some(4004) => token.explain(token.refused("Discord does not take the token".into())),
            Some(4008) => InboundError::RateLimited(Duration::from_secs(60)),
            Some(4010 | 4011) => {
                misconfigured("token", "the bot is on too many servers for one connection")
            }
            Some(4012) => misconfigured("apiRoot", "the gateway does not speak version 10"),
            Some(4013 | 4014) => misconfigured(
                "intents.messageContent",
                "turn on the Message Content intent in Discord's developer portal",
            ),
            Some(code) => failed(&format!("closed the connection with code {code}")),
            None => failed("closed the connection"),
        }
    }
}

fn failed(what: &str) -> InboundError {
    InboundError::Failed(format!("Discord {what}"))
}
