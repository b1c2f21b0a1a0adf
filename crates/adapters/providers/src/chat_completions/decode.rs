use cheliped_protocol::{FailureKind, StopReason, Thinking, ToolCall, Usage};
use cheliped_worker::{ModelError, ModelEvent};
use serde::Deserialize;
use serde_json::Value;

use crate::errors;
use crate::stream::{Decode, parse};

/// The most that may wait here for the response's end: tool calls and reasoning.
const MAX_HELD_BYTES: usize = 8 << 20;

// Servers send `null` and leave fields out as they please, so nearly all of them are optional.

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<ChunkUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize, Default)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Deserialize, Default)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the whole object.
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct ChunkUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Decoder {
    reasoning: String,
    /// With the index under which each is streamed.
    calls: Vec<(Option<u64>, ToolCall)>,
    held_bytes: usize,
    reason: Option<StopReason>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &[u8], out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        if data.trim_ascii() == b"[DONE]" {
            self.reason.get_or_insert(StopReason::Stop);
            self.end(out);
            return Ok(());
        }
        let chunk: Chunk = parse(data)?;
        if let Some(error) = chunk.error {
            return Err(errors::reported(None, &error));
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.delta(choice.delta.unwrap_or_default(), out)?;
            self.reason = match choice.finish_reason.as_deref() {
                None | Some("") => self.reason,
                Some("length") => Some(StopReason::Length),
                Some("content_filter") => Some(StopReason::Refusal),
                Some("tool_calls" | "function_call") => Some(StopReason::ToolUse),
                Some("error") => {
                    return Err(ModelError::new(
                        FailureKind::ServerError,
                        "its response ended in an error",
                    ));
                }
                Some(_) => Some(StopReason::Stop),
            };
        }
        out.extend(chunk.usage.map(|usage| {
            let cached =
                usage.prompt_tokens_details.and_then(|details| details.cached_tokens).unwrap_or(0);
            let input = usage.prompt_tokens.unwrap_or(0).saturating_sub(cached);
            ModelEvent::Usage(
                Usage::new(input, usage.completion_tokens.unwrap_or(0)).cache_read(cached),
            )
        }));
        Ok(())
    }

    /// Usage comes after the finish reason, so the response is complete only here.
    fn end(&mut self, out: &mut Vec<ModelEvent>) {
        let Some(reason) = self.reason else { return };
        self.flush_reasoning(out);
        for (number, (_, mut call)) in self.calls.drain(..).enumerate() {
            if call.id.is_empty() {
                call.id = format!("call_{number}");
            }
            out.push(ModelEvent::ToolCall(call));
        }
        out.push(ModelEvent::Finished(reason));
    }
}

impl Decoder {
    fn delta(&mut self, delta: Delta, out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        let held_before = self.held_bytes;
        if let Some(reasoning) = delta.reasoning_content.or(delta.reasoning) {
            self.held_bytes += reasoning.len();
            self.reasoning.push_str(&reasoning);
        }
        for text in
            [delta.content, delta.refusal].into_iter().flatten().filter(|text| !text.is_empty())
        {
            self.flush_reasoning(out);
            out.push(ModelEvent::Text(text));
        }
        delta.tool_calls.into_iter().flatten().for_each(|call| self.call(call));
        if self.held_bytes > MAX_HELD_BYTES {
            return Err(ModelError::new(FailureKind::Limit, "its response grew past 8 MiB"));
        }
        // An empty delta is a keep-alive, not progress.
        out.extend((self.held_bytes > held_before).then_some(ModelEvent::Progress));
        Ok(())
    }

    fn flush_reasoning(&mut self, out: &mut Vec<ModelEvent>) {
        if !self.reasoning.is_empty() {
            out.push(ModelEvent::Thinking(Thinking::new(std::mem::take(&mut self.reasoning))));
        }
    }

    /// Servers leave out the index, give every call index 0, or leave out the id. A delta goes on
    /// with the latest call that nothing in it contradicts.
    fn call(&mut self, delta: CallDelta) {
        let function = delta.function.unwrap_or_default();
        let (id, name) = (delta.id.unwrap_or_default(), function.name.unwrap_or_default());
        let arguments = match function.arguments {
            None => String::new(),
            Some(Value::String(piece)) => piece,
            Some(whole) => whole.to_string(),
        };
        // Without an id or an index, only a name can tell that another call begins.
        let begins = id.is_empty() && delta.index.is_none() && !name.is_empty();
        let continued = self.calls.iter_mut().rfind(|(index, call)| {
            (delta.index.is_none() || *index == delta.index)
                && (id.is_empty() || call.id.is_empty() || call.id == id)
        });
        self.held_bytes += arguments.len();
        match continued.filter(|_| !begins) {
            Some((_, call)) => {
                for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
                    if field.is_empty() {
                        *field = value;
                    }
                }
                call.arguments.push_str(&arguments);
            }
            None => {
                self.held_bytes += size_of::<ToolCall>() + id.len() + name.len();
                self.calls.push((delta.index, ToolCall::new(id, name, arguments)));
            }
        }
    }
}
