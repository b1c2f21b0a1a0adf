//! What waits to be written to one connection. Nobody ever waits for a client: one that falls too
//! far behind is closed, so that it never misses an event without being told.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use cheliped_protocol::wire::{AgentStep, ChatMessage, Content, Error, Event, Part, Scope};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{MutexGuard, Notify, SetOnce};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::dispatch;
use super::socket::Close;
use crate::caller::Caller;
use crate::events::Subscriber;
use cheliped_app::Share;

pub(super) const MAX_BUFFERED_BYTES: usize = 50 << 20;

/// No page is read for a client that has this much left to take.
const BACKLOG_BYTES: usize = 1 << 20;

/// The room that an empty queue keeps.
const IDLE_FRAMES: usize = 16;

pub(super) enum OutboundFrame {
    Response(String),
    /// Shared between connections, and numbered when it is written.
    Event(Arc<Event>),
    /// Nothing follows.
    Last,
}

pub(super) struct Mailbox {
    caller: Arc<Caller>,
    wants_tool_events: bool,
    state: Mutex<State>,
    arrived: Notify,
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

    pub(super) async fn arrival(&self) {
        self.arrived.notified().await;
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
    fn offer(&self, event: &Arc<Event>, watchers: &[String]) -> bool {
        if self.wants(event, watchers) {
            self.post(OutboundFrame::Event(event.clone()));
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
    fn run_id(&self) -> Option<&str> {
        let Self::Event(event) = self else { return None };
        match &**event {
            Event::Chat(event) => Some(&event.run_id),
            Event::Agent(event) => Some(&event.run_id),
            _ => None,
        }
    }

    /// The part of its weight that no other connection shares. All connections wait for the same
    /// events, so the bound on one of them bounds those.
    pub(super) fn own_weight(&self) -> usize {
        match self {
            Self::Event(event)
                if !is_tool_step(event) && !matches!(**event, Event::SessionMessage(_)) =>
            {
                size_of::<Self>()
            }
            _ => self.weight(),
        }
    }

    /// About how much memory the frame keeps alive.
    fn weight(&self) -> usize {
        let event = match self {
            Self::Response(frame) => return size_of::<Self>() + frame.len(),
            Self::Event(event) => &**event,
            Self::Last => return 0,
        };
        let text = match event {
            Event::Chat(event) => {
                event.delta_text.as_ref().map_or(0, String::len)
                    + event.message.as_ref().map_or(0, text_len)
            }
            Event::SessionMessage(event) => dispatch::json(event).len(),
            Event::Agent(event) => match &event.step {
                AgentStep::Assistant(piece) => piece.text.len() + piece.delta.len(),
                AgentStep::Tool(step) => dispatch::json(step).len(),
                _ => 0,
            },
            _ => 0,
        };
        size_of::<Event>() + text
    }
}

fn is_tool_step(event: &Event) -> bool {
    matches!(event, Event::Agent(event) if matches!(event.step, AgentStep::Tool(_)))
}

fn text_len(message: &ChatMessage) -> usize {
    let Content::Parts(parts) = &message.content else { return 0 };
    parts.iter().map(|part| if let Part::Text { text, .. } = part { text.len() } else { 0 }).sum()
}
