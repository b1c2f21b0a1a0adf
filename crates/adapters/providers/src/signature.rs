//! What a server wants back of its reasoning travels in [`Thinking::signature`], behind a tag. A
//! provider's name can come to stand for another format, which must not be sent these.

use cheliped_types::{AssistantMessage, Block, Thinking};

/// A kind of signature. Transcripts store the tags, so they can never change.
#[derive(Clone, Copy)]
pub(crate) struct Signature(&'static str);

impl Signature {
    pub(crate) const ANTHROPIC: Self = Self("anthropic:");
    pub(crate) const ANTHROPIC_REDACTED: Self = Self("anthropic-redacted:");
    /// A whole reasoning item, as JSON.
    pub(crate) const RESPONSES: Self = Self("responses:");
    /// A signature without a payload, since it is the reasoning's text that goes back.
    pub(crate) const REASONING_CONTENT: Self = Self("reasoning-content:");
    /// A signature that belongs to the tool call that follows it.
    pub(crate) const GEMINI: Self = Self("gemini:");
    /// OpenRouter's `reasoning_details`, as JSON.
    pub(crate) const DETAILS: Self = Self("reasoning-details:");
    /// The text goes back as Ollama's `thinking`.
    pub(crate) const OLLAMA: Self = Self("ollama:");
    /// The text goes back as a message with the phase `commentary`.
    pub(crate) const COMMENTARY: Self = Self("commentary:");
    /// The text that follows has the phase `final_answer`.
    pub(crate) const FINAL_ANSWER: Self = Self("final-answer:");

    pub(crate) fn sign(self, text: String, payload: &str) -> Thinking {
        Thinking::new(text).signature(format!("{}{payload}", self.0))
    }

    /// The payload, if `thinking` has a signature of this kind.
    pub(crate) fn of(self, thinking: &Thinking) -> Option<&str> {
        thinking.signature.as_deref()?.strip_prefix(self.0)
    }
}

/// A response's blocks without reasoning that led to nothing, which servers reject.
pub(crate) fn replayable(response: &AssistantMessage) -> &[Block] {
    let mut blocks = response.content.as_slice();
    while let [rest @ .., Block::Thinking(_)] = blocks {
        blocks = rest;
    }
    blocks
}
