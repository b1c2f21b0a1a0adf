use cheliped_plugin::{ModelError, ModelEvent};
use cheliped_types::{FailureKind, StopReason, Thinking, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::Extra;
use super::inline::Splitter;
use crate::errors;
use crate::openai::{self, CacheShares};
use crate::signature::Signature;
use crate::stream::{BufferedBytes, Decode, parse};

/// Each delta is matched against the calls so far.
const MAX_CALLS: usize = 1024;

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
    content: Option<Content>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

/// Mistral sends parts when its model reasons.
#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    thinking: Option<Vec<Part>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Extra>,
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
    prompt_tokens_details: Option<CacheShares>,
}

struct OpenCall {
    /// The index under which the call is streamed.
    index: Option<u64>,
    call: ToolCall,
    signature: String,
}

#[derive(Default)]
pub(crate) struct Decoder {
    reasoning: String,
    /// Whether the reasoning comes in the field that servers also take back.
    takes_reasoning: bool,
    inline: Splitter,
    calls: Vec<OpenCall>,
    held: BufferedBytes,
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
                Some("length" | "model_length") => Some(StopReason::Length),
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
            let ChunkUsage { prompt_tokens, completion_tokens, prompt_tokens_details } = usage;
            ModelEvent::Usage(openai::usage(
                prompt_tokens,
                completion_tokens,
                prompt_tokens_details,
            ))
        }));
        Ok(())
    }

    /// Usage comes after the finish reason, so the response is complete only here.
    fn end(&mut self, out: &mut Vec<ModelEvent>) {
        let Some(reason) = self.reason else { return };
        let rest = self.inline.end();
        self.say(rest, out);
        self.flush_reasoning(out);
        for (number, OpenCall { mut call, signature, .. }) in self.calls.drain(..).enumerate() {
            if call.id.is_empty() {
                call.id = format!("call_{number}");
            }
            if !signature.is_empty() {
                out.push(ModelEvent::Thinking(Signature::GEMINI.sign(String::new(), &signature)));
            }
            out.push(ModelEvent::ToolCall(call));
        }
        out.push(ModelEvent::Finished(reason));
    }
}

impl Decoder {
    fn delta(&mut self, delta: Delta, out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        self.takes_reasoning |= delta.reasoning_content.is_some();
        self.think(delta.reasoning_content.or(delta.reasoning), out)?;
        match delta.content {
            Some(Content::Text(text)) => {
                let (thought, answer) = self.inline.push(text);
                self.think(Some(thought), out)?;
                self.say(Some(answer), out);
            }
            Some(Content::Parts(parts)) => {
                for part in parts {
                    for thought in part.thinking.into_iter().flatten() {
                        self.think(thought.text, out)?;
                    }
                    self.say(part.text, out);
                }
            }
            None => {}
        }
        self.say(delta.refusal, out);
        let mut bytes = 0;
        for call in delta.tool_calls.into_iter().flatten() {
            bytes += self.call(call);
            if self.calls.len() > MAX_CALLS {
                let message = format!("its response has more than {MAX_CALLS} tool calls");
                return Err(ModelError::new(FailureKind::Limit, message));
            }
        }
        self.held.add(bytes, out)
    }

    fn think(
        &mut self,
        piece: Option<String>,
        out: &mut Vec<ModelEvent>,
    ) -> Result<(), ModelError> {
        let piece = piece.unwrap_or_default();
        self.reasoning.push_str(&piece);
        self.held.add(piece.len(), out)
    }

    fn say(&mut self, text: Option<String>, out: &mut Vec<ModelEvent>) {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            self.flush_reasoning(out);
            out.push(ModelEvent::Text(text));
        }
    }

    fn flush_reasoning(&mut self, out: &mut Vec<ModelEvent>) {
        let text = std::mem::take(&mut self.reasoning);
        if !text.is_empty() {
            out.push(ModelEvent::Thinking(if self.takes_reasoning {
                Signature::REASONING_CONTENT.sign(text, "")
            } else {
                Thinking::new(text)
            }));
        }
    }

    /// Servers leave out the index, give every call index 0, or leave out the id. A delta goes on
    /// with the latest call that nothing in it contradicts. Returns how many bytes it adds.
    fn call(&mut self, delta: CallDelta) -> usize {
        let signature = delta.extra_content.and_then(|extra| extra.google?.thought_signature);
        let signature = signature.unwrap_or_default();
        let function = delta.function.unwrap_or_default();
        let id = delta.id.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            None => String::new(),
            Some(Value::String(piece)) => piece,
            Some(whole) => whole.to_string(),
        };
        // Without an id or an index, only a name can tell that another call begins.
        let begins = id.is_empty() && delta.index.is_none() && !name.is_empty();
        let continued = self.calls.iter_mut().rfind(|OpenCall { index, call, .. }| {
            (delta.index.is_none() || *index == delta.index)
                && (id.is_empty() || call.id.is_empty() || call.id == id)
        });
        let mut bytes = arguments.len();
        match continued.filter(|_| !begins) {
            Some(OpenCall { call, signature: signed, .. }) => {
                for (field, value) in
                    [(&mut call.id, id), (&mut call.name, name), (signed, signature)]
                {
                    if field.is_empty() {
                        bytes += value.len();
                        *field = value;
                    }
                }
                call.arguments.push_str(&arguments);
            }
            None => {
                bytes += size_of::<OpenCall>() + id.len() + name.len() + signature.len();
                let call = ToolCall::new(id, name, arguments);
                self.calls.push(OpenCall { index: delta.index, call, signature });
            }
        }
        bytes
    }
}
