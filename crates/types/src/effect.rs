//! What a tool call has done, as facts that nobody has to read out of their text.

use serde::{Deserialize, Serialize};

use crate::Button;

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
    /// The answer with which the call ends the turn is a question, and these are its buttons.
    Offered(Vec<Button>),
}

words! {
    /// What is known of the arrival of a message that has not failed.
    pub enum Arrival {
        /// The channel has confirmed the message.
        Confirmed = "confirmed",
        /// The message waits in the outbox.
        Queued = "queued",
        /// The message may or may not have arrived, and is not sent again.
        Unknown = "unknown",
    }
}

record! {
    /// A message that a tool has sent.
    pub struct SentMessage {
        /// The message's text.
        text: String,
        /// What is known of the message's arrival.
        arrival: Arrival,
    }
}
