//! What all of a run's tool calls have done together.

use std::collections::BTreeSet;

use crate::{Arrival, Button, SentMessage, ToolEffect, ToolResult, is_default};

/// Beyond this many, a run forgets the texts of its oldest messages.
const MAX_SENT_TEXTS: usize = 16;

record! {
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
        /// The buttons that were [offered](ToolEffect::Offered) last.
        buttons: Vec<Button>,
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
                ToolEffect::Offered(buttons) => self.buttons.clone_from(buttons),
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
