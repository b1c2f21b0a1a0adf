//! What a tool call has done, as facts that nobody has to read out of their text.

use serde::{Deserialize, Serialize};

use crate::{Route, is_default};

/// One thing that a tool call has done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolEffect {
    /// Work has been handed to a sub-agent, a background task or another session.
    StartedWork,
    /// A message has gone to the run's own chat.
    Messaged(SentMessage),
    /// The call's arguments are the run's structured report, given here as JSON.
    Reported(String),
    /// A command has ended without printing anything, so the result's text is only a placeholder.
    NoOutput,
}

record! {
    /// A message that a tool has sent.
    pub struct SentMessage {
        /// The chat that the message is for.
        route: Route,
        /// The message's text.
        text: String,
    } optional {
        /// True if the channel has confirmed the message. Otherwise it waits in the outbox.
        is_confirmed: bool,
    }
}
