//! Heartbeats and scheduled jobs.

mod heartbeat;
mod jobs;
mod tool;

use cheliped::worker::{ModelRequest, PromptMessage};

/// The newest input, whole.
pub(crate) fn input(request: &ModelRequest) -> String {
    request
        .messages
        .iter()
        .rfind(|message| matches!(message, PromptMessage::User(_)))
        .unwrap()
        .text()
}

/// Whether the model has yet to call a tool for that input.
fn is_fresh(request: &ModelRequest) -> bool {
    matches!(request.messages.last(), Some(PromptMessage::User(_)))
}
