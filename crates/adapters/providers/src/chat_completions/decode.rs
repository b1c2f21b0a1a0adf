use cheliped_plugin::{ModelError, ModelEvent};
use cheliped_types::{FailureKind, StopReason, ToolCall, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Extra;
use super::details::{self, Detail};
use crate::errors;
use crate::openai::{self, CacheShares};
use crate::prose::Prose;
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
    reasoning_details: Option<Vec<Detail>>,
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
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheShares>,
    /// In dollars at OpenRouter. Others have an object here.
    cost: Option<Value>,
    cost_details: Option<CostDetails>,
    /// True if the user's own account with the model's maker has paid for the call.
    is_byok: Option<bool>,
}

#[derive(Deserialize)]
struct CostDetails {
    upstream_inference_cost: Option<f64>,
}

impl From<ChunkUsage> for Usage {
    fn from(counts: ChunkUsage) -> Self {
        // Gemini counts its thinking in the total alone.
        let rest = counts.total_tokens.zip(counts.prompt_tokens);
        let output = rest.map(|(total, prompt)| total.saturating_sub(prompt));
        let output = output.max(counts.completion_tokens);
        let upstream = counts.cost_details.filter(|_| counts.is_byok == Some(true));
        let dollars = counts.cost.and_then(|cost| cost.as_f64()).unwrap_or(0.0)
            + upstream.and_then(|it| it.upstream_inference_cost).unwrap_or(0.0);
        openai::usage(counts.prompt_tokens, output, counts.prompt_tokens_details)
            .cost_micros((dollars * 1e6).round() as u64)
    }
}

fn stop_reason(reason: &str) -> Result<StopReason, ModelError> {
    Ok(match reason.to_lowercase().as_str() {
        "stop" | "stop_sequence" | "end" | "end_turn" | "eos" | "eos_token" => StopReason::Stop,
        "length" | "max_tokens" | "model_length" => StopReason::Length,
        "tool_calls" | "tool_call" | "tool_use" | "function_call" => StopReason::ToolUse,
        "sensitive" | "safety" | "recitation" | "prohibited_content" | "blocklist" | "spii" => {
            StopReason::Refusal
        }
        filter if filter.starts_with("content_filter") => StopReason::Refusal,
        _ => return Err(errors::broken_off(reason)),
    })
}

struct OpenCall {
    /// The index under which the call is streamed.
    index: Option<u64>,
    call: ToolCall,
    signature: String,
}

pub(crate) struct Decoder {
    prose: Prose,
    details: Vec<Detail>,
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
        let mut reason = None;
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.delta(choice.delta.unwrap_or_default(), out)?;
            reason = choice.finish_reason.filter(|reason| !reason.is_empty());
        }
        out.extend(chunk.usage.map(|counts| ModelEvent::Usage(counts.into())));
        self.reason = reason.as_deref().map(stop_reason).transpose()?.or(self.reason);
        Ok(())
    }

    /// Usage comes after the finish reason, so the response is complete only here.
    fn end(&mut self, out: &mut Vec<ModelEvent>) {
        let Some(reason) = self.reason else { return };
        self.prose.end(out);
        if let Some(Ok(details)) =
            (!self.details.is_empty()).then(|| serde_json::to_string(&self.details))
        {
            out.push(ModelEvent::Thinking(Signature::DETAILS.sign(String::new(), &details)));
        }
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
    pub(crate) fn new(prose: Prose) -> Self {
        let (details, calls, held, reason) = Default::default();
        Self { prose, details, calls, held, reason }
    }

    fn delta(&mut self, delta: Delta, out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        // Only this field is one that servers also take back.
        let signature = delta.reasoning_content.as_ref().map(|_| Signature::REASONING_CONTENT);
        self.prose.think(delta.reasoning_content.or(delta.reasoning), signature, out)?;
        match delta.content {
            Some(Content::Text(text)) => self.prose.split(text, out)?,
            Some(Content::Parts(parts)) => {
                for part in parts {
                    for thought in part.thinking.into_iter().flatten() {
                        self.prose.think(thought.text, None, out)?;
                    }
                    self.prose.say(part.text, out);
                }
            }
            None => {}
        }
        self.prose.say(delta.refusal, out);
        let mut bytes = 0;
        for detail in delta.reasoning_details.into_iter().flatten() {
            bytes += serde_json::to_vec(&detail).map_or(0, |json| json.len());
            details::add(&mut self.details, detail);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            bytes += self.call(call);
            if self.calls.len() > MAX_CALLS {
                let message = format!("its response has more than {MAX_CALLS} tool calls");
                return Err(ModelError::new(FailureKind::Limit, message));
            }
        }
        self.held.add(bytes, out)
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
        let is_over = |call: &ToolCall| {
            let is_other =
                name != call.name || (arguments.starts_with('{') && call.arguments != "{}");
            id.is_empty()
                && !name.is_empty()
                && is_other
                && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok()
        };
        let mut bytes = arguments.len();
        match continued.filter(|open| !begins && !is_over(&open.call)) {
            Some(OpenCall { call, signature: signed, .. }) => {
                // A name may come in pieces, or again with each piece of the arguments.
                if call.arguments.is_empty() && !call.name.is_empty() && call.name != name {
                    bytes += name.len();
                    call.name.push_str(&name);
                }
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
