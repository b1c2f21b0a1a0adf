//! What waits to be written to one connection. Nobody ever waits for a client: one that falls too
//! far behind is closed, so that it never misses an event without being told.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use cheliped_protocol::wire::{Error, Event, Scope};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{MutexGuard, Notify, SetOnce};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::dispatch;
use super::socket::Close;
use crate::caller::Caller;
use crate::events::frame::{Frame, is_tool_step};
use crate::events::{Offer, Subscriber};
use cheliped_app::Share;

pub(super) const MAX_BUFFERED_BYTES: usize = 50 << 20;

/// No page is read for a client that has this much left to take.
const BACKLOG_BYTES: usize = 1 << 20;

/// An event waits a millisecond for every so many listeners.
const LISTENERS_PER_MS: usize = 10;
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// The room that an empty queue keeps.
const IDLE_FRAMES: usize = 16;

pub(super) enum OutboundFrame {
    Response(String),
    /// Shared between connections, and numbered when it is written.
    Event(Arc<Frame>),
    /// Nothing follows.
    Last,
}

pub(super) struct Mailbox {
    caller: Arc<Caller>,
    wants_tool_events: bool,
    state: Mutex<State>,
    arrived: Notify,
    /// Notified for a frame that is not an event.
    answered: Notify,
    taken: Notify,
    paging: tokio::sync::Mutex<()>,
    /// Set when the connection has to go at once.
    pub(super) evicted: SetOnce<Close>,
    pub(super) share: Arc<Share>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<OutboundFrame>,
    /// By run id: how many requests for it are unanswered, and its events meanwhile.
    held: HashMap<String, (usize, Vec<OutboundFrame>)>,
    bytes: usize,
    wants_session_changes: bool,
}

/// Keeps a run's events back until it is dropped, so that they follow the run's acknowledgement.
pub(super) struct Hold<'a> {
    mailbox: &'a Mailbox,
    run_id: String,
}

impl Mailbox {
    /// A mailbox for a client that has declared the capabilities `caps`.
    pub(super) fn new(caller: Arc<Caller>, caps: &[String], share: Arc<Share>) -> Self {
        Self {
            share,
            caller,
            wants_tool_events: caps.iter().any(|cap| cap == "tool-events"),
            state: Mutex::default(),
            arrived: Notify::new(),
            answered: Notify::new(),
            taken: Notify::new(),
            paging: tokio::sync::Mutex::default(),
            evicted: SetOnce::new(),
        }
    }

    pub(super) fn respond<T: Serialize>(&self, id: &str, result: Result<T, Error>) {
        self.post(OutboundFrame::Response(dispatch::response(id, result)));
    }

    pub(super) fn post(&self, frame: OutboundFrame) {
        let mut state = self.state.lock();
        if self.evicted.initialized() && !matches!(frame, OutboundFrame::Last) {
            return;
        }
        state.bytes += frame.weight();
        self.share.take(frame.own_weight());
        if state.bytes > MAX_BUFFERED_BYTES {
            drop(state);
            self.overflow();
        } else if let Some((_, held)) = frame.run_id().and_then(|id| state.held.get_mut(id)) {
            held.push(frame);
        } else {
            if !matches!(frame, OutboundFrame::Event(_)) {
                self.answered.notify_one();
            }
            state.queue.push_back(frame);
            self.arrived.notify_one();
        }
    }

    /// Drops all that waits, and has the connection closed.
    pub(super) fn overflow(&self) {
        let _ = self.evicted.set(Close::SLOW);
        *self.state.lock() = State::default();
        self.share.give_back(usize::MAX);
    }

    /// The next frame. Its [weight](OutboundFrame::own_weight) is the caller's to give back.
    pub(super) fn take(&self) -> Option<OutboundFrame> {
        let mut state = self.state.lock();
        let Some(frame) = state.queue.pop_front() else {
            state.queue.shrink_to(IDLE_FRAMES);
            return None;
        };
        state.bytes -= frame.weight();
        self.taken.notify_one();
        Some(frame)
    }

    /// Waits until the client has taken the earlier pages. Hold the guard until the next is posted.
    pub(super) async fn room_for_page(&self) -> MutexGuard<'_, ()> {
        let turn = self.paging.lock().await;
        while self.state.lock().bytes > BACKLOG_BYTES {
            self.taken.notified().await;
        }
        turn
    }

    /// Waits for a frame. Among many `listeners` an event then waits for more, since a write for each
    /// event and each of them would keep the node busy.
    pub(super) async fn arrival(&self, listeners: impl FnOnce() -> usize) {
        self.arrived.notified().await;
        let pause = Duration::from_millis((listeners() / LISTENERS_PER_MS) as u64).min(MAX_PAUSE);
        if !pause.is_zero() {
            let _ = tokio::time::timeout(pause, self.answered.notified()).await;
        }
    }

    pub(super) fn hold(&self, run_id: &str) -> Hold<'_> {
        self.state.lock().held.entry(run_id.into()).or_default().0 += 1;
        Hold { mailbox: self, run_id: run_id.into() }
    }

    pub(super) fn subscribe_to_sessions(&self) {
        self.state.lock().wants_session_changes = true;
    }

    fn wants(&self, event: &Event, watchers: &[String]) -> bool {
        match event {
            _ if is_tool_step(event) => {
                let connection = self.caller.requester.connection.as_ref();
                self.wants_tool_events && connection.is_some_and(|id| watchers.contains(id))
            }
            Event::SessionChanged(_) => self.state.lock().wants_session_changes,
            Event::PairingRequested(_) | Event::PairingResolved(_) => {
                self.caller.has(&Scope::PAIRING)
            }
            Event::ApprovalRequested(_) | Event::ApprovalResolved(_) => {
                self.caller.has(&Scope::APPROVALS)
            }
            _ => self.caller.has(&Scope::READ),
        }
    }
}

impl Subscriber for Mailbox {
    fn offer(&self, Offer { event, watchers, frame }: &Offer<'_>) -> bool {
        if self.wants(event, watchers) {
            self.post(OutboundFrame::Event(frame.get_or_init(|| Frame::of(event).into()).clone()));
        }
        true
    }

    fn revoked(&self, device: &str) {
        if self.caller.requester.device.as_deref() == Some(device) {
            let _ = self.evicted.set(Close(CloseCode::Policy, "device revoked"));
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let state = &mut *self.mailbox.state.lock();
        let Some((holds, frames)) = state.held.get_mut(&self.run_id) else { return };
        *holds -= 1;
        if *holds == 0 {
            state.queue.extend(frames.drain(..));
            state.held.remove(&self.run_id);
            self.mailbox.arrived.notify_one();
        }
    }
}

impl OutboundFrame {
    /// An event for one connection.
    pub(super) fn event(event: &Event) -> Self {
        Self::Event(Frame::of(event).into())
    }

    fn run_id(&self) -> Option<&str> {
        if let Self::Event(frame) = self { frame.run_id.as_deref() } else { None }
    }

    /// The part of its weight that no other connection shares. All connections wait for the same
    /// events, so the bound on one of them bounds those.
    pub(super) fn own_weight(&self) -> usize {
        match self {
            Self::Event(frame) if !frame.is_private => size_of::<Self>(),
            _ => self.weight(),
        }
    }

    /// About how much memory the frame keeps alive.
    fn weight(&self) -> usize {
        match self {
            Self::Response(text) => size_of::<Self>() + text.len(),
            Self::Event(frame) => size_of::<Self>() + size_of::<Frame>() + frame.bytes(),
            Self::Last => 0,
        }
    }
}
