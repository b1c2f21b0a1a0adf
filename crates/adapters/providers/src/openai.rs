//! What OpenAI's two formats have in common.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_plugin::{Image, ModelRequest, PromptMessage, ToolSchema};
use cheliped_types::{ThinkingLevel, ToolChoice, Usage, text};
use serde::{Deserialize, Serialize};

use crate::vendor::Vendor;

/// Nearly every server takes `low`, `medium` and `high`. The other words go only to a model that
/// lists their level.
pub(crate) fn effort(request: &ModelRequest) -> Option<&'static str> {
    let listed = request.model.thinking_levels.contains(&request.thinking);
    match request.thinking {
        ThinkingLevel::Off => (listed && request.model.reasoning).then_some("none"),
        ThinkingLevel::Minimal if listed => Some("minimal"),
        ThinkingLevel::Minimal | ThinkingLevel::Low => Some("low"),
        ThinkingLevel::Medium | ThinkingLevel::Adaptive => Some("medium"),
        ThinkingLevel::ExtraHigh if listed => Some("xhigh"),
        ThinkingLevel::Max | ThinkingLevel::Ultra if listed => Some("max"),
        _ => Some("high"),
    }
}

/// With fast mode off, a tier that the model's `params` name stands.
pub(crate) fn service_tier(request: &ModelRequest) -> Option<&'static str> {
    let fast =
        request.fast.filter(|&fast| fast || !request.extra_body.contains_key("service_tier"));
    fast.map(|fast| if fast { "priority" } else { "default" })
}

/// A longer key is rejected. Two that come out the same only share a route.
pub(crate) fn cache_key(request: &ModelRequest) -> Option<&str> {
    request.cache_key.as_deref().map(|key| text::prefix(key, 64))
}

pub(crate) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.mime_type, STANDARD.encode(&image.bytes))
}

/// The shares of the prompt's tokens that a cache had to do with.
#[derive(Deserialize, Default)]
pub(crate) struct CacheShares {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

pub(crate) fn usage(prompt: Option<u64>, output: Option<u64>, cache: Option<CacheShares>) -> Usage {
    let cache = cache.unwrap_or_default();
    let read = cache.cached_tokens.unwrap_or(0);
    let written = cache.cache_write_tokens.unwrap_or(0);
    let input = prompt.unwrap_or(0).saturating_sub(read).saturating_sub(written);
    Usage::new(input, output.unwrap_or(0)).cache_read(read).cache_write(written)
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(crate) struct Tool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a ToolSchema,
}

/// The tools in the form of Chat Completions, which Ollama shares.
pub(crate) fn tools(request: &ModelRequest) -> Vec<Tool<'_>> {
    let definitions = request.tools.iter().map(|tool| Definition {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
    });
    definitions.map(|function| Tool { function }).collect()
}

/// `request` with each run of inputs as one, since many chat templates demand that the roles take
/// turns. `None` if they do already.
pub(crate) fn alternating(request: &ModelRequest) -> Option<ModelRequest> {
    let is_input = |message: &PromptMessage| matches!(message, PromptMessage::User(_));
    request.messages.windows(2).find(|pair| pair.iter().all(is_input))?;
    let mut request = request.clone();
    request.messages.dedup_by(|next, last| {
        let (PromptMessage::User(next), PromptMessage::User(last)) = (next, last) else {
            return false;
        };
        last.text.extend(["\n\n", &next.text]);
        last.images.append(&mut next.images);
        true
    });
    Some(request)
}

/// A tool choice, where `T` is how the format names one tool.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Choice<T> {
    Mode(&'static str),
    Tool(T),
}

pub(crate) fn tool_choice<'a, T>(
    request: &'a ModelRequest,
    tool: fn(&'a str) -> T,
) -> Option<Choice<T>> {
    match &request.tool_choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(Choice::Mode("none")),
        // With one tool this says the same as its name, which some servers ignore.
        ToolChoice::Tool(name) if request.tools.len() > 1 => Some(Choice::Tool(tool(name))),
        ToolChoice::Required | ToolChoice::Tool(_) => Some(Choice::Mode("required")),
    }
}

#[derive(Serialize)]
pub(crate) struct JsonSchema<'a> {
    name: &'static str,
    strict: bool,
    schema: &'a ToolSchema,
}

/// Only OpenAI's own host is sent a schema in the subset that `strict` demands.
pub(crate) fn json_schema(request: &ModelRequest, vendor: Vendor) -> Option<JsonSchema<'_>> {
    let schema = request.output_schema.as_ref()?;
    Some(JsonSchema { name: "answer", strict: vendor == Vendor::OpenAi, schema })
}
