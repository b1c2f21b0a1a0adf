//! The system prompt. Nothing in it varies from turn to turn, so that providers can cache it.

use cheliped_protocol::{PromptMode, TurnSpec};

const ROLE: &str = "You are a helpful personal assistant.";
const POLICY: &str = "Check facts with your tools where you can, and say so when you do not know. \
    Lines that start with \"System:\" are notices from the gateway that runs you.";

pub(crate) fn system(spec: &TurnSpec) -> String {
    let standing: &[&str] = match spec.prompt_mode {
        PromptMode::Full => &[ROLE, POLICY],
        PromptMode::Minimal => &[ROLE],
        _ => &[],
    };
    let sections = standing.iter().copied().chain(spec.extra_system_prompt.as_deref());
    sections.collect::<Vec<_>>().join("\n\n")
}
