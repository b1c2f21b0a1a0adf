use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_plugin::{Image, PromptMessage, UserPrompt};
use cheliped_types::Block;
use serde::Serialize;
use serde_json::value::RawValue;

use super::thinking::Plan;
use crate::signature::{Signature, replayable};

/// Stands where the API rejects an empty text.
const NOTHING: &str = "(empty)";

#[derive(Serialize)]
pub(super) struct Message<'a> {
    role: &'static str,
    pub(super) content: Vec<Cacheable<Part<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: &'a RawValue },
    ToolResult { tool_use_id: &'a str, content: &'a str, is_error: bool },
}

impl<'a> Part<'a> {
    pub(super) fn text(text: &'a str) -> Option<Self> {
        (!text.trim().is_empty()).then_some(Self::Text { text })
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
pub(super) struct Source<'a> {
    media_type: &'a str,
    data: String,
}

/// Something at which a cached prefix can end.
#[derive(Serialize)]
pub(super) struct Cacheable<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Ephemeral>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub(crate) struct Ephemeral {}

impl<T> Cacheable<T> {
    pub(super) fn new(item: T) -> Self {
        Self { item, cache_control: None }
    }

    /// Asks for the prompt to be cached up to the end of `items`.
    pub(super) fn cache(items: &mut [Self]) {
        if let Some(last) = items.last_mut() {
            last.cache_control = Some(Ephemeral {});
        }
    }
}

/// Roles alternate, and all results of a response's calls are in the one message after it.
pub(super) fn translate<'a>(
    prompt: &'a [PromptMessage],
    plan: &Plan,
) -> serde_json::Result<Vec<Message<'a>>> {
    let mut messages: Vec<Message<'_>> = Vec::new();
    for message in prompt {
        let (role, parts) = match message {
            PromptMessage::User(input) => ("user", user(input)),
            PromptMessage::Assistant(response) => {
                ("assistant", assistant(replayable(response), plan)?)
            }
            PromptMessage::ToolResult(result) => {
                let content = if result.text.trim().is_empty() { NOTHING } else { &result.text };
                let tool_use_id = &result.call_id;
                let is_error = result.is_error;
                ("user", vec![Part::ToolResult { tool_use_id, content, is_error }])
            }
        };
        let content = parts.into_iter().map(Cacheable::new);
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.len() == 0 => {}
            _ => messages.push(Message { role, content: content.collect() }),
        }
    }
    Ok(messages)
}

fn user(input: &UserPrompt) -> Vec<Part<'_>> {
    let parts: Vec<_> =
        Part::text(&input.text).into_iter().chain(input.images.iter().map(image)).collect();
    if parts.is_empty() { vec![Part::Text { text: NOTHING }] } else { parts }
}

fn image(image: &Image) -> Part<'_> {
    match image.mime_type.as_str() {
        media_type if Image::TYPES.contains(&media_type) => {
            Part::Image { source: Source { media_type, data: STANDARD.encode(&image.bytes) } }
        }
        // It stays in the history, where it would fail every request.
        _ => Part::Text { text: "[An image in a format that you cannot see.]" },
    }
}

fn assistant<'a>(blocks: &'a [Block], plan: &Plan) -> serde_json::Result<Vec<Part<'a>>> {
    let mut parts = Vec::new();
    for block in blocks {
        parts.extend(match block {
            Block::Text(text) => Part::text(text),
            Block::Thinking(thinking) if plan.thinks() => {
                let redacted = Signature::ANTHROPIC_REDACTED.of(thinking);
                let signed = Signature::ANTHROPIC.of(thinking);
                signed
                    .map(|signature| Part::Thinking { thinking: &thinking.text, signature })
                    .or(redacted.map(|data| Part::RedactedThinking { data }))
            }
            Block::ToolCall(call) => {
                let input = serde_json::from_str(&call.arguments)?;
                Some(Part::ToolUse { id: &call.id, name: &call.name, input })
            }
            _ => None,
        });
    }
    Ok(parts)
}
