//! What tool calls have done, as facts that nobody has to read out of their text.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{ToolResult, is_default};

/// Beyond this many, a run forgets the texts of its oldest messages.
const MAX_SENT_TEXTS: usize = 16;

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

    /// The sum of what a run's tool calls have done.
    #[derive(Default)]
    pub struct ToolEffects {} optional {
        /// True if any call has [started work](ToolEffect::StartedWork).
        has_started_work: bool,
        /// The latest messages that have gone to the run's own chat, oldest first.
        messages: Vec<SentMessage>,
        /// The last [report](ToolEffect::Reported), as JSON.
        report: Option<String>,
        /// True if the last call had [no output](ToolEffect::NoOutput).
        has_no_output: bool,
        /// The tools whose last call failed.
        failed_tools: BTreeSet<String>,
    }
}

impl ToolEffects {
    /// Adds what the call with `result` has done.
    pub fn add(&mut self, result: &ToolResult) {
        if result.is_error {
            self.failed_tools.insert(result.name.clone());
        } else {
            self.failed_tools.remove(&result.name);
        }
        self.has_no_output = result.effects.contains(&ToolEffect::NoOutput);
        for effect in &result.effects {
            match effect {
                ToolEffect::StartedWork => self.has_started_work = true,
                ToolEffect::Messaged(message) => self.messages.push(message.clone()),
                ToolEffect::Reported(report) => self.report = Some(report.clone()),
                ToolEffect::NoOutput => {}
            }
        }
        self.messages.drain(..self.messages.len().saturating_sub(MAX_SENT_TEXTS));
    }

    /// If a message has reached the run's own chat or is on its way, whether one is confirmed.
    pub fn messaged(&self) -> Option<bool> {
        let known = self.messages.iter().filter(|message| message.arrival != Arrival::Unknown);
        known.map(|message| message.arrival == Arrival::Confirmed).max()
    }
}
