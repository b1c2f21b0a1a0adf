//! Each item is repeated whole when it is done, so no part of one has to be held here.

use cheliped_plugin::{ModelError, ModelEvent};
use cheliped_types::{StopReason, Thinking, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::Reasoning;
use crate::errors;
use crate::openai::{self, CacheShares};
use crate::signature::Signature;
use crate::stream::{Decode, parse_typed, push_text};

const COMMENTARY: &str = "commentary";

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "response.output_text.delta", alias = "response.refusal.delta")]
    Text { delta: String },
    #[serde(
        rename = "response.function_call_arguments.delta",
        alias = "response.reasoning_summary_text.delta",
        alias = "response.reasoning_text.delta"
    )]
    Work { delta: String },
    #[serde(rename = "response.output_item.added")]
    Begun { item: Begun },
    #[serde(rename = "response.output_item.done")]
    Item { item: Item },
    #[serde(rename = "response.completed")]
    Completed { response: Response },
    #[serde(rename = "response.incomplete")]
    Incomplete { response: Response },
    #[serde(rename = "response.failed")]
    Failed { response: Response },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Message {
        content: Option<Vec<Part>>,
        phase: Option<String>,
    },
    Reasoning {
        #[serde(flatten)]
        reasoning: Reasoning,
        /// The reasoning itself, which open models show.
        content: Option<Vec<Part>>,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    #[serde(other)]
    Other,
}

/// An item of any type, as it begins.
#[derive(Default, Deserialize)]
struct Begun {
    phase: Option<String>,
    call_id: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
struct Response {
    output: Option<Vec<Item>>,
    usage: Option<Counts>,
    incomplete_details: Option<Incomplete>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheShares>,
}

/// Whether the server has finished a response.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Completed,
    Incomplete,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The item that is not done yet.
    open: Begun,
    /// Whether any of that item's text has gone out.
    streams_text: bool,
    /// The text of the answer's earlier items.
    answer: String,
    streams_items: bool,
    called: bool,
}

impl Decode for Decoder {
    fn event(&mut self, data: &[u8], out: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        match parse_typed(data)?.unwrap_or(Event::Other) {
            Event::Begun { item } => self.open = item,
            Event::Text { delta } if self.open.phase.as_deref() != Some(COMMENTARY) => {
                self.say(delta, out);
            }
            Event::Text { delta } | Event::Work { delta } => {
                out.extend((!delta.is_empty()).then_some(ModelEvent::Progress))
            }
            Event::Item { item } => {
                self.streams_items = true;
                self.item(item, out);
            }
            Event::Completed { response } => return self.finish(response, Status::Completed, out),
            Event::Incomplete { response } => {
                return self.finish(response, Status::Incomplete, out);
            }
            Event::Failed { mut response } => {
                response.error.get_or_insert_with(|| "its response failed".into());
                return self.finish(response, Status::Incomplete, out);
            }
            Event::Other => {}
        }
        Ok(())
    }
}

impl Decoder {
    fn say(&mut self, text: String, out: &mut Vec<ModelEvent>) {
        if !text.is_empty() && !std::mem::replace(&mut self.streams_text, true) {
            if self.open.phase.as_deref() == Some("final_answer") {
                out.push(ModelEvent::Thinking(Signature::FINAL_ANSWER.sign(String::new(), "")));
            }
            push_text((!self.answer.is_empty()).then(|| "\n\n".into()), out);
        }
        push_text(Some(text), out);
    }

    fn message(&mut self, text: String, out: &mut Vec<ModelEvent>) {
        if self.open.phase.as_deref() == Some(COMMENTARY) {
            // The phase may be told only now.
            if self.streams_text {
                out.push(ModelEvent::TextReset);
                push_text(Some(self.answer.clone()), out);
            }
            return out.push(ModelEvent::Thinking(Signature::COMMENTARY.sign(text, "")));
        }
        if !self.streams_text {
            self.say(text.clone(), out);
        }
        self.answer.extend([if self.answer.is_empty() { "" } else { "\n\n" }, &text]);
    }

    fn item(&mut self, item: Item, out: &mut Vec<ModelEvent>) {
        match item {
            Item::Message { content, phase } => {
                self.open.phase = phase.or(self.open.phase.take());
                let parts = content.into_iter().flatten();
                self.message(parts.filter_map(|part| part.text.or(part.refusal)).collect(), out);
                (self.open, self.streams_text) = Default::default();
            }
            Item::Reasoning { reasoning, content } => {
                out.push(ModelEvent::Thinking(thinking(&reasoning, content.unwrap_or_default())));
            }
            Item::FunctionCall { call_id, name, arguments } => {
                (self.called, self.open) = (true, Begun::default());
                out.push(ModelEvent::ToolCall(ToolCall::new(call_id, name, arguments)));
            }
            Item::Other => {}
        }
    }

    fn finish(
        &mut self,
        response: Response,
        status: Status,
        out: &mut Vec<ModelEvent>,
    ) -> Result<(), ModelError> {
        if !self.streams_items {
            response.output.into_iter().flatten().for_each(|item| self.item(item, out));
        }
        out.extend(response.usage.map(|counts| {
            let Counts { input_tokens, output_tokens, input_tokens_details } = counts;
            ModelEvent::Usage(openai::usage(input_tokens, output_tokens, input_tokens_details))
        }));
        if let Some(error) = response.error {
            return Err(errors::reported(None, &error));
        }
        // The worker has to know of a call that was cut off, to have it made again.
        if let Begun { call_id: Some(id), name: Some(name), .. } = std::mem::take(&mut self.open)
            && status == Status::Incomplete
        {
            out.push(ModelEvent::ToolCall(ToolCall::new(id, name, "")));
        }
        let cause = response.incomplete_details.and_then(|details| details.reason);
        out.push(ModelEvent::Finished(match cause.as_deref() {
            Some("content_filter") => StopReason::Refusal,
            Some("max_output_tokens") => StopReason::Length,
            Some(other) if status == Status::Incomplete => return Err(errors::broken_off(other)),
            _ if status == Status::Incomplete => StopReason::Length,
            _ if self.called => StopReason::ToolUse,
            _ => StopReason::Stop,
        }));
        Ok(())
    }
}

fn thinking(reasoning: &Reasoning, content: Vec<Part>) -> Thinking {
    let mut paragraphs: Vec<_> = content.into_iter().filter_map(|part| part.text).collect();
    if paragraphs.is_empty() {
        paragraphs.extend(reasoning.summary.iter().map(|summary| summary.text.clone()));
    }
    let text = paragraphs.join("\n\n");
    // An item without its encrypted content names something that the server has not stored.
    let is_whole = reasoning.encrypted_content.as_ref().is_some_and(|content| !content.is_empty());
    match serde_json::to_string(reasoning) {
        Ok(item) if is_whole => Signature::RESPONSES.sign(text, &item),
        _ => Thinking::new(text),
    }
}
