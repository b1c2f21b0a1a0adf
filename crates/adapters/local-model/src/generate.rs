//! A model in memory, and the loop that draws a response from it. All of this blocks.

use std::collections::BTreeSet;
use std::path::Path;

use cheliped_plugin::{ModelError, ModelEvent, ModelRequest};
use cheliped_types::{FailureKind, StopReason, Usage};

use crate::LoadError;
use crate::architecture::Architecture;
use crate::error::failed;
use crate::prompt::Prompter;
use crate::transformer::Transformer;

pub(crate) const MAX_RESPONSE_TOKENS: u64 = 1024;
/// How much of a prompt is read at once. It bounds memory, and the wait for a cancellation.
const CHUNK_TOKENS: usize = 128;
/// Small models go round in circles unless the tokens that they have just written score less.
const REPEAT_PENALTY: f32 = 1.1;
const REPEAT_SPAN: usize = 64;

pub(crate) struct Generator {
    prompter: Prompter,
    transformer: Transformer,
    window: u64,
}

impl Generator {
    pub(crate) fn load(folder: &Path) -> Result<Self, LoadError> {
        let shape = Architecture::read(folder)?;
        Ok(Self {
            prompter: Prompter::load(folder)?,
            transformer: Transformer::load(folder, &shape)?,
            window: shape.max_position_embeddings as u64,
        })
    }

    /// Gives the response to `emit` piece by piece, for as long as that returns true.
    pub(crate) fn respond(
        &mut self,
        request: &ModelRequest,
        emit: impl Fn(ModelEvent) -> bool,
    ) -> Result<StopReason, ModelError> {
        let prompt = self.prompter.tokens(request)?;
        let most = self.room(request, prompt.len() as u64)?;
        let cached = self.transformer.rewind(&prompt);
        let mut usage = Usage::default().cache_read(cached as u64);

        let mut scores = Vec::new();
        for chunk in prompt.get(cached..).unwrap_or_default().chunks(CHUNK_TOKENS) {
            if !emit(ModelEvent::Usage(usage)) {
                return Ok(StopReason::Aborted);
            }
            scores = self.transformer.advance(chunk).map_err(failed)?;
            usage.input += chunk.len() as u64;
        }

        let mut decoder = self.prompter.tokenizer.decode_stream(true);
        let mut written = Vec::new();
        loop {
            let token = choose(scores, &written).ok_or_else(|| failed("its prompt is empty"))?;
            written.push(token);
            usage.output += 1;
            if !emit(ModelEvent::Usage(usage)) {
                return Ok(StopReason::Aborted);
            }
            if self.prompter.ends_turn(token) {
                return Ok(StopReason::Stop);
            }
            // There is no text yet for a token that is only part of a character.
            if let Some(text) = decoder.step(token).map_err(failed)? {
                emit(ModelEvent::Text(text));
            }
            if usage.output >= most {
                return Ok(StopReason::Length);
            }
            scores = self.transformer.advance(&[token]).map_err(failed)?;
        }
    }

    /// How many tokens the response may have.
    fn room(&self, request: &ModelRequest, prompt: u64) -> Result<u64, ModelError> {
        let window = self.window.min(request.model.window());
        if prompt >= window {
            let why =
                format!("the prompt has {prompt} tokens, and the model has room for {window}");
            return Err(ModelError::new(FailureKind::ContextOverflow, why));
        }
        Ok(request.model.max_tokens.unwrap_or(MAX_RESPONSE_TOKENS).min(window - prompt))
    }
}

/// The likeliest token. Chance would only add to a small model's mistakes.
fn choose(mut scores: Vec<f32>, written: &[u32]) -> Option<u32> {
    for &token in BTreeSet::from_iter(written.iter().rev().take(REPEAT_SPAN)) {
        if let Some(score) = scores.get_mut(token as usize) {
            *score = (*score / REPEAT_PENALTY).min(*score * REPEAT_PENALTY);
        }
    }
    (0..).zip(scores).max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(token, _)| token)
}
