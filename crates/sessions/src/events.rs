use cheliped_protocol::{Route, Timestamp, is_default, record, text};
use serde::{Deserialize, Serialize};

const MAX_EVENTS: usize = 20;
const MAX_EVENT_CHARS: usize = 8000;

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
    }
}

impl SystemEvent {
    fn same_subject(&self, other: &Self) -> bool {
        self.context_key == other.context_key && self.route == other.route
    }

    /// The event as a model reads it. Every line is marked, so that none can pass for the user's.
    pub fn render(&self) -> String {
        let at = jiff::Timestamp::from_second(self.at.as_millis() / 1000).unwrap_or_default();
        format!("System: [{at}] {}", self.text.lines().collect::<Vec<_>>().join("\nSystem: "))
    }
}

/// The events that wait for a session's next turn: the newest 20, of up to 8000 characters each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SystemEvents(Vec<SystemEvent>);

impl SystemEvents {
    /// Queues `event`, unless it is blank or a repeat: of any queued event if it has a context
    /// key, else of the last one.
    pub fn push(&mut self, mut event: SystemEvent) {
        event.text = text::prefix(event.text.trim(), MAX_EVENT_CHARS).into();
        let compared = if event.context_key.is_some() { MAX_EVENTS } else { 1 };
        let mut recent = self.0.iter().rev().take(compared);
        if event.text.is_empty()
            || recent.any(|old| old.same_subject(&event) && old.text == event.text)
        {
            return;
        }
        if self.0.len() >= MAX_EVENTS {
            self.0.remove(0);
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

    /// Takes the events for a turn that answers in `chat`, as lines for a model. Those that concern
    /// another chat stay.
    pub fn consume(&mut self, chat: Option<&Route>) -> Vec<String> {
        self.0
            .extract_if(.., |event| event.route.is_none() || event.route.as_ref() == chat)
            .map(|event| event.render())
            .collect()
    }
}
