use std::collections::BTreeMap;

use cheliped_plugin::{ModelError, ModelEvent};
use cheliped_types::{StopReason, Thinking, ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::errors;
use crate::signature::Signature;
use crate::stream::{BufferedBytes, Decode, parse_typed, push_text};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    MessageStart {
        message: Start,
    },
    ContentBlockStart {
        #[serde(default)]
        index: u64,
        content_block: Block,
    },
    ContentBlockDelta {
        #[serde(default)]
        index: u64,
        delta: Delta,
    },
    ContentBlockStop {
        #[serde(default)]
        index: u64,
    },
    MessageDelta {
        delta: Option<Outcome>,
        usage: Option<Counts>,
    },
    MessageStop,
    /// A ping, or a kind that is newer than we are.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Start {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Outcome {
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: Option<String>,
    },
    Thinking {
        #[serde(default)]
        thinking: String,
        signature: Option<String>,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: String,
        name: String,
        /// The call's arguments, unless deltas follow.
        input: Option<Value>,
        #[serde(skip)]
        streamed: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: String },
    #[serde(other)]
    Other,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The open blocks by index, since some servers stop no block before the last has begun.
    open: BTreeMap<u64, Block>,
    held: BufferedBytes,
    usage: Usage,
    reason: Option<StopReason>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &[u8], out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        match parse_typed(data)?.unwrap_or(Event::Other) {
            Event::MessageStart { message } => self.count(message.usage, out),
            Event::ContentBlockStart { index, content_block } => {
                out.extend(self.open.remove(&index).and_then(whole));
                match content_block {
                    Block::Text { text } => push_text(text, out),
                    Block::Other => {}
                    block => {
                        self.held.add(size_of::<Block>() + data.len(), out)?;
                        self.open.insert(index, block);
                    }
                }
            }
            Event::ContentBlockDelta { index, delta } => self.delta(index, delta, out)?,
            Event::ContentBlockStop { index } => {
                out.extend(self.open.remove(&index).and_then(whole));
            }
            Event::MessageDelta { delta, usage } => {
                let reason = delta.and_then(|delta| delta.stop_reason);
                self.count(usage, out);
                self.reason = reason.as_deref().map(stop_reason).transpose()?.or(self.reason);
            }
            Event::MessageStop => {
                self.reason.get_or_insert(StopReason::Stop);
                self.end(out);
            }
            Event::Other => {}
        }
        Ok(())
    }

    fn end(&mut self, out: &mut Vec<ModelEvent>) {
        let Some(reason) = self.reason else { return };
        out.extend(std::mem::take(&mut self.open).into_values().filter_map(whole));
        out.push(ModelEvent::Finished(reason));
    }
}

impl Decoder {
    fn delta(
        &mut self,
        index: u64,
        delta: Delta,
        out: &mut Vec<ModelEvent>,
    ) -> Result<(), ModelError> {
        let (field, piece) = match (self.open.get_mut(&index), delta) {
            (_, Delta::Text { text }) => {
                push_text(Some(text), out);
                return Ok(());
            }
            (Some(Block::Thinking { thinking: field, .. }), Delta::Thinking { thinking }) => {
                (field, thinking)
            }
            (Some(Block::Thinking { signature: field, .. }), Delta::Signature { signature }) => {
                (field.get_or_insert_default(), signature)
            }
            (Some(Block::ToolUse { streamed, .. }), Delta::Input { partial_json }) => {
                (streamed, partial_json)
            }
            _ => return Ok(()),
        };
        field.push_str(&piece);
        self.held.add(piece.len(), out)
    }

    /// Counts are totals so far, and an event may leave out those that have not changed.
    fn count(&mut self, counts: Option<Counts>, out: &mut Vec<ModelEvent>) {
        let Some(counts) = counts else { return };
        for (total, count) in [
            (&mut self.usage.input, counts.input_tokens),
            (&mut self.usage.output, counts.output_tokens),
            (&mut self.usage.cache_read, counts.cache_read_input_tokens),
            (&mut self.usage.cache_write, counts.cache_creation_input_tokens),
        ] {
            *total = count.unwrap_or(*total);
        }
        out.push(ModelEvent::Usage(self.usage));
    }
}

fn whole(block: Block) -> Option<ModelEvent> {
    Some(match block {
        Block::Thinking { thinking, signature } => {
            ModelEvent::Thinking(match signature.filter(|signature| !signature.is_empty()) {
                Some(signature) => Signature::ANTHROPIC.sign(thinking, &signature),
                None => Thinking::new(thinking),
            })
        }
        Block::RedactedThinking { data } => {
            ModelEvent::Thinking(Signature::ANTHROPIC_REDACTED.sign(String::new(), &data))
        }
        Block::ToolUse { id, name, input, mut streamed } => {
            if streamed.is_empty() {
                streamed = input.map_or_else(|| "{}".into(), |input| input.to_string());
            }
            ModelEvent::ToolCall(ToolCall::new(id, name, streamed))
        }
        Block::Text { .. } | Block::Other => return None,
    })
}

fn stop_reason(reason: &str) -> Result<StopReason, ModelError> {
    Ok(match reason {
        "end_turn" | "stop_sequence" | "stop" | "" => StopReason::Stop,
        "tool_use" => StopReason::ToolUse,
        "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
        "refusal" => StopReason::Refusal,
        _ => return Err(errors::broken_off(reason)),
    })
}
