//! From a run's events, whose text may start over, to a stream that can only grow.

use std::sync::Arc;

use cheliped_protocol::wire::{AgentStep, Event};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::events::Subscriber;

/// One run's text and tool events. Of several of a kind in a row it keeps the last, which holds all
/// the text so far, so a slow client costs two events for each round of tool calls.
pub(super) struct Feed {
    run_id: String,
    unread: Mutex<Vec<Arc<Event>>>,
    pub(super) changed: Notify,
}

/// What a client has been sent.
#[derive(Default)]
pub(super) struct Sent {
    /// The text that has been sent of the model's current response.
    current: String,
    /// The text that has been sent of all responses, as paragraphs.
    all: String,
}

fn step(event: &Event) -> Option<&AgentStep> {
    if let Event::Agent(event) = event { Some(&event.step) } else { None }
}

impl Feed {
    pub(super) fn new(run_id: &str) -> Self {
        Self { run_id: run_id.into(), unread: Mutex::default(), changed: Notify::new() }
    }

    /// The text that has come since the last call.
    pub(super) fn read(&self, sent: &mut Sent) -> String {
        let unread = std::mem::take(&mut *self.unread.lock());
        let mut more = String::new();
        for step in unread.iter().filter_map(|event| step(event)) {
            if let AgentStep::Assistant(so_far) = step {
                // A response that stays blank is no part of the answer.
                if !so_far.text.trim().is_empty() {
                    more.extend(sent.extend_to(&so_far.text));
                }
            } else {
                sent.current.clear();
            }
        }
        more
    }
}

impl Subscriber for Feed {
    fn offer(&self, event: &Arc<Event>, _watchers: &[String]) -> bool {
        if let Event::Agent(own) = &**event
            && own.run_id == self.run_id
            && matches!(own.step, AgentStep::Assistant(_) | AgentStep::Tool(_))
        {
            let kind = |event: &Event| step(event).map(std::mem::discriminant);
            let mut unread = self.unread.lock();
            unread.pop_if(|last| kind(last) == kind(event));
            unread.push(event.clone());
            self.changed.notify_one();
        }
        true
    }
}

impl Sent {
    /// What to send so that the current response reads `text`; `None` if it has begun otherwise.
    fn extend_to(&mut self, text: &str) -> Option<String> {
        let more = text.strip_prefix(&self.current)?;
        let starts_paragraph = !self.all.is_empty() && self.current.is_empty() && !more.is_empty();
        self.current.push_str(more);
        let more = if starts_paragraph { format!("\n\n{more}") } else { more.into() };
        self.all.push_str(&more);
        Some(more)
    }

    /// What is left to send of the `whole` answer; `None` if it has begun otherwise.
    pub(super) fn rest_of<'a>(&self, whole: &'a str) -> Option<&'a str> {
        whole.strip_prefix(&self.all)
    }
}
