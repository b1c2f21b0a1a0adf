//! An event as a WebSocket frame. It is serialized once, however many connections it goes to.

use cheliped_protocol::wire::{AgentStep, Event, EventFrame};

pub(crate) struct Frame {
    /// The frame without its number and its closing brace.
    head: String,
    pub(crate) run_id: Option<String>,
    /// True if only a few connections get the frame.
    pub(crate) is_private: bool,
}

impl Frame {
    pub(crate) fn of(event: &Event) -> Self {
        let mut head = serde_json::to_string(&EventFrame::new(event, None)).unwrap_or_default();
        head.pop();
        let run_id = match event {
            Event::Chat(event) => Some(event.run_id.clone()),
            Event::Agent(event) => Some(event.run_id.clone()),
            _ => None,
        };
        let is_private = is_tool_step(event) || matches!(event, Event::SessionMessage(_));
        Self { head, run_id, is_private }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.head.len()
    }

    /// The text of the frame as a connection's event number `seq`.
    pub(crate) fn numbered(&self, seq: u64) -> String {
        [&self.head, ",\"seq\":", &seq.to_string(), "}"].concat()
    }
}

pub(crate) fn is_tool_step(event: &Event) -> bool {
    matches!(event, Event::Agent(event) if matches!(event.step, AgentStep::Tool(_)))
}
