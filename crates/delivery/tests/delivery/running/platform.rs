//! A scripted platform, and what else the tests share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Account, AccountConfig, Channel, ChannelInfo, Content, Format, Inbound, InboundError, Inbox,
    Incoming, IncomingFile, Markup, Outgoing, SendError, Sender, Target, Typing, Webhook,
    WebhookRequest, WebhookResponse,
};
use cheliped_store::Clock;
use cheliped_types::{Route, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A clock that follows tokio's.
#[derive(Debug)]
pub(crate) struct PausedClock(Instant);

pub(crate) fn clock() -> Arc<PausedClock> {
    Arc::new(PausedClock(Instant::now()))
}

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        Timestamp::default() + self.0.elapsed()
    }
}

pub(crate) async fn pass(ms: u64) {
    sleep(Duration::from_millis(ms)).await;
}

pub(crate) fn route() -> Route {
    Route::new("chat").to("ada")
}

pub(crate) fn message(text: &str) -> Incoming {
    Incoming::new(text, Target::new("ada"), Sender::new("ada", "Ada"), text)
}

#[derive(Default)]
pub(crate) struct State {
    /// The messages that were written to the bot. The cursor counts those taken.
    pub(crate) written: Vec<&'static str>,
    /// Each ends one connection.
    pub(crate) faults: VecDeque<InboundError>,
    pub(crate) connected_at: Vec<Instant>,
    pub(crate) open: usize,
    pub(crate) most_open: usize,
    /// Each fails one send.
    pub(crate) refusals: VecDeque<SendError>,
    pub(crate) sent: Vec<String>,
    pub(crate) typed: usize,
}

/// Each send takes 100 ms, and a connection polls every 10 ms.
#[derive(Clone, Default)]
pub(crate) struct Platform {
    pub(crate) state: Arc<Mutex<State>>,
    pub(crate) webhook_path: Option<&'static str>,
}

impl Platform {
    pub(crate) fn account(&self, id: &str) -> Account {
        Account::new(self.clone(), id, AccountConfig::default())
    }

    pub(crate) fn write(&self, text: &'static str) {
        self.state.lock().written.push(text);
    }

    pub(crate) fn sent(&self) -> Vec<String> {
        self.state.lock().sent.clone()
    }

    async fn poll(&self, inbox: &dyn Inbox) -> Result<(), InboundError> {
        if let Some(fault) = self.state.lock().faults.pop_front() {
            return Err(fault);
        }
        inbox.connected();
        let taken: usize = inbox.cursor().await?.and_then(|it| it.parse().ok()).unwrap_or(0);
        let next = self.state.lock().written.get(taken).copied();
        if let Some(text) = next {
            inbox.accept(message(text)).await?;
            inbox.set_cursor(&(taken + 1).to_string()).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Channel for Platform {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("chat", Format::new(Markup::Plain, 100_usize))
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        pass(100).await;
        let mut state = self.state.lock();
        if let Some(refusal) = state.refusals.pop_front() {
            return Err(refusal);
        }
        if let Content::Text(text, _) = &message.content {
            state.sent.push(text.clone());
        }
        Ok(message.key.clone())
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }

    fn typing(&self) -> Option<&dyn Typing> {
        Some(self)
    }
}

#[async_trait]
impl Typing for Platform {
    async fn show(&self, _: &Route) -> Result<(), SendError> {
        self.state.lock().typed += 1;
        Ok(())
    }
}

struct OpenConnection<'a>(&'a Mutex<State>);

impl<'a> OpenConnection<'a> {
    fn new(shared: &'a Mutex<State>) -> Self {
        let mut state = shared.lock();
        state.connected_at.push(Instant::now());
        state.open += 1;
        state.most_open = state.most_open.max(state.open);
        Self(shared)
    }
}

impl Drop for OpenConnection<'_> {
    fn drop(&mut self) {
        self.0.lock().open -= 1;
    }
}

#[async_trait]
impl Inbound for Platform {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        let _open = OpenConnection::new(&self.state);
        loop {
            if let Err(error) = self.poll(inbox).await {
                return error;
            }
            pass(10).await;
        }
    }

    /// A file's content is its locator.
    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        if file.locator.len() > max_bytes {
            return Err(InboundError::Failed("too large".into()));
        }
        Ok(file.locator.clone().into())
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        self.webhook_path.is_some().then_some(self)
    }
}

#[async_trait]
impl Webhook for Platform {
    fn path(&self) -> &str {
        self.webhook_path.unwrap_or_default()
    }

    async fn handle(&self, _: &WebhookRequest, inbox: &dyn Inbox) -> WebhookResponse {
        pass(100).await;
        let is_taken = inbox.offer(message("posted")).await.is_ok();
        WebhookResponse::new(if is_taken { 200 } else { 503 }, "")
    }
}
