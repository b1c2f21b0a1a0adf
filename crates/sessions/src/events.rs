use cheliped_types::{Principal, Route, Timestamp, is_default, record, text};
use serde::{Deserialize, Serialize};

const MAX_EVENTS: usize = 20;
const MAX_EVENT_CHARS: usize = 8000;
/// Starts each line by which the gateway speaks to a model.
pub(crate) const LINE_START: &str = "System: ";
const OVERFLOW: &str = "Earlier notices were dropped, because too many were waiting.";

record! {
    /// Something that a session's next turn should know.
    pub struct SystemEvent {
        /// What happened.
        text: String,
        /// When.
        at: Timestamp,
    } optional {
        /// Names the subject, so that repeats can be told from news.
        context_key: Option<String>,
        /// The chat that it concerns.
        route: Option<Route>,
        /// Whether the event tells of an owner's work, so that no guest's turn takes it.
        private: bool,
    }
}

impl SystemEvent {
    fn same_subject(&self, other: &Self) -> bool {
        self.context_key == other.context_key && self.route == other.route
    }

    /// The event as a model reads it. Every line is marked, so that none can pass for the user's.
    pub fn render(&self) -> String {
        let at = crate::time::utc_time(self.at);
        let lines: Vec<_> = self.text.lines().collect();
        format!("{LINE_START}[{at}] {}", lines.join(&format!("\n{LINE_START}")))
    }
}

/// The events that wait for a session's next turn: the newest 20, of up to 8000 characters each.
/// A mark stands for whatever is past those bounds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SystemEvents(Vec<SystemEvent>);

impl SystemEvents {
    /// Queues `event`, unless it is blank or a repeat: of any queued event if it has a context
    /// key, else of the last one.
    pub fn push(&mut self, mut event: SystemEvent) {
        event.text = text::cut(event.text.trim(), MAX_EVENT_CHARS);
        let compared = if event.context_key.is_some() { MAX_EVENTS } else { 1 };
        let mut recent = self.0.iter().rev().take(compared);
        if event.text.is_empty()
            || recent.any(|old| old.same_subject(&event) && old.text == event.text)
        {
            return;
        }
        if self.0.len() >= MAX_EVENTS {
            self.0.splice(..2, [SystemEvent::new(OVERFLOW, event.at)]);
        }
        self.0.push(event);
    }

    /// Queues `event` in place of those with its context key and route.
    pub fn replace(&mut self, event: SystemEvent) {
        self.0.retain(|old| !old.same_subject(&event));
        self.push(event);
    }

    /// Drops the events that `keep` does not pick.
    pub fn retain(&mut self, keep: impl FnMut(&SystemEvent) -> bool) {
        self.0.retain(keep);
    }

    /// The events, oldest first.
    pub fn as_slice(&self) -> &[SystemEvent] {
        &self.0
    }

    /// Takes the events for a turn of `reader` that answers in `chat`, as lines for a model. Those
    /// that concern another chat stay, and so do those that the reader may not see.
    pub fn consume(&mut self, reader: &Principal, chat: Option<&Route>) -> Vec<String> {
        let is_taken = |event: &mut SystemEvent| {
            (event.route.is_none() || event.route.as_ref() == chat)
                && (reader.is_owner() || !event.private)
        };
        self.0.extract_if(.., is_taken).map(|event| event.render()).collect()
    }
}
