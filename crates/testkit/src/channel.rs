use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Channel, ChannelInfo, Content, Editor, Format, Inbound, InboundError, Inbox, Incoming,
    IncomingFile, Markup, Outgoing, Reactions, SendError, Sender, Target, Typing,
};
use cheliped_types::Route;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A chat platform in memory, which keeps what it is sent. Clones are the same platform, so it
/// outlives a gateway.
#[derive(Debug, Clone)]
pub struct RecordingChannel {
    info: ChannelInfo,
    state: Arc<Mutex<State>>,
    /// Not a `watch`, which wakes its receivers in a random order.
    changed: Arc<Notify>,
}

/// One call of a [`RecordingChannel`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ChannelCall {
    /// `send`, `edit`, `delete`, `typing` or `react`.
    pub method: &'static str,
    /// The message's text, the name of its file, or its link. Of a reaction, the id and the emoji.
    pub text: String,
    /// When it came.
    pub at: Instant,
}

/// What a [`RecordingChannel`] does with a send.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Fate {
    /// Takes it.
    Taken,
    /// Refuses it.
    Refused(SendError),
    /// Takes it, and reports an unknown outcome.
    AnswerLost,
    /// Takes it, and never answers.
    Hangs,
}

#[derive(Debug, Default)]
struct State {
    /// A deleted one is `None`. Its id is its index.
    messages: Vec<Option<Outgoing>>,
    calls: Vec<ChannelCall>,
    fates: VecDeque<Fate>,
    unacknowledged: VecDeque<Incoming>,
    outage: Option<InboundError>,
    written: usize,
    has_reactions: bool,
}

fn text(message: &Outgoing) -> String {
    match &message.content {
        Content::Text(text, _) | Content::Link(text) => text.clone(),
        Content::File(file) => file.name.clone(),
    }
}

impl RecordingChannel {
    /// The platform `id`, with plain messages of up to 4000 units.
    pub fn new(id: &str) -> Self {
        Self::with_info(ChannelInfo::new(id, Format::new(Markup::Plain, 4000_usize)))
    }

    /// The platform that `info` describes.
    pub fn with_info(info: ChannelInfo) -> Self {
        Self { info, state: Arc::default(), changed: Arc::default() }
    }

    /// The same platform, which now takes reactions too.
    #[must_use]
    pub fn with_reactions(self) -> Self {
        self.state.lock().has_reactions = true;
        self
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_waiters();
    }

    /// A message that `sender` writes in their direct chat, under a new id. It is not yet posted.
    pub fn message(&self, sender: &str, text: &str) -> Incoming {
        self.change(|state| state.written += 1);
        Incoming::new(
            format!("m{}", self.state.lock().written),
            Target::new(sender),
            Sender::new(sender, format!("User {sender}")),
            text,
        )
    }

    /// Offers `message` to the inbox until it is accepted. A file's content is its locator.
    pub fn post(&self, message: Incoming) {
        self.change(|state| state.unacknowledged.push_back(message));
    }

    /// How many posted messages have not been accepted.
    pub fn unacknowledged(&self) -> usize {
        self.state.lock().unacknowledged.len()
    }

    /// Gives the next sends these fates. Later ones are taken.
    pub fn plan(&self, fates: impl IntoIterator<Item = Fate>) {
        self.change(|state| state.fates.extend(fates));
    }

    /// While there is an outage, the channel is not ready and cannot connect.
    pub fn set_outage(&self, outage: Option<InboundError>) {
        self.change(|state| state.outage = outage);
    }

    /// The messages that the chat `to` shows, in order.
    pub fn messages(&self, to: &str) -> Vec<Outgoing> {
        self.state
            .lock()
            .messages
            .iter()
            .flatten()
            .filter(|message| message.route.to.as_deref() == Some(to))
            .cloned()
            .collect()
    }

    /// Their texts, or the names of their files.
    pub fn texts(&self, to: &str) -> Vec<String> {
        self.messages(to).iter().map(text).collect()
    }

    /// Every call so far, the failed ones too.
    pub fn calls(&self) -> Vec<ChannelCall> {
        self.state.lock().calls.clone()
    }

    fn call<T>(
        &self,
        method: &'static str,
        text: String,
        effect: impl FnOnce(&mut State) -> T,
    ) -> T {
        let mut result = None;
        self.change(|state| {
            state.calls.push(ChannelCall { method, text, at: Instant::now() });
            result = Some(effect(state));
        });
        result.unwrap()
    }
}

#[async_trait]
impl Channel for RecordingChannel {
    fn info(&self) -> ChannelInfo {
        self.info.clone()
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        let (fate, id) = self.call("send", text(message), |state| {
            let fate = state.fates.pop_front().unwrap_or(Fate::Taken);
            let twin = state
                .messages
                .iter()
                .position(|old| old.as_ref().is_some_and(|old| old.key == message.key));
            let id = twin
                .filter(|_| !self.info.deduplicates_for.is_zero())
                .unwrap_or(state.messages.len());
            if id == state.messages.len() && !matches!(fate, Fate::Refused(_)) {
                state.messages.push(Some(message.clone()));
            }
            (fate, id)
        });
        match fate {
            Fate::Taken => Ok(id.to_string()),
            Fate::Refused(error) => Err(error),
            Fate::AnswerLost => Err(SendError::Unknown("the answer was lost".into())),
            Fate::Hangs => std::future::pending().await,
        }
    }

    fn is_ready(&self) -> bool {
        self.state.lock().outage.is_none()
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }

    fn typing(&self) -> Option<&dyn Typing> {
        Some(self)
    }

    fn editor(&self) -> Option<&dyn Editor> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        self.state.lock().has_reactions.then_some(self)
    }
}

#[async_trait]
impl Reactions for RecordingChannel {
    async fn react(&self, _: &Route, id: &str, emoji: &str) -> Result<(), SendError> {
        self.call("react", format!("{id} {emoji}"), |_| Ok(()))
    }
}

#[async_trait]
impl Typing for RecordingChannel {
    async fn show(&self, _: &Route) -> Result<(), SendError> {
        self.call("typing", String::new(), |_| Ok(()))
    }
}

#[async_trait]
impl Editor for RecordingChannel {
    async fn edit(&self, id: &str, message: &Outgoing) -> Result<(), SendError> {
        self.call("edit", text(message), |state| {
            let old = state.messages[id.parse::<usize>().unwrap()].as_mut();
            old.map(|old| {
                (old.content, old.buttons) = (message.content.clone(), message.buttons.clone())
            })
            .ok_or(SendError::Permanent("it was deleted".into()))
        })
    }

    async fn delete(&self, _: &Route, id: &str) -> Result<(), SendError> {
        self.call("delete", String::new(), |state| {
            state.messages[id.parse::<usize>().unwrap()] = None
        });
        Ok(())
    }
}

#[async_trait]
impl Inbound for RecordingChannel {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        loop {
            let changed = self.changed.notified();
            let (outage, next) = {
                let state = self.state.lock();
                (state.outage.clone(), state.unacknowledged.front().cloned())
            };
            if let Some(error) = outage {
                return error;
            }
            inbox.connected();
            let Some(message) = next else {
                changed.await;
                continue;
            };
            if let Err(error) = inbox.accept(message.clone()).await {
                return error.into();
            }
            self.change(|state| _ = state.unacknowledged.pop_front_if(|front| *front == message));
        }
    }

    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        let bytes =
            Some(Bytes::from(file.locator.clone())).filter(|bytes| bytes.len() <= max_bytes);
        bytes.ok_or(InboundError::Failed("it is too large".into()))
    }
}
