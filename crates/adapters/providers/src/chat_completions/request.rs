use cheliped_plugin::{ModelRequest, ToolSchema};
use cheliped_types::ThinkingLevel;
use serde::Serialize;

use super::messages::{self, Message};
use crate::vendor::Vendor;
use crate::{MaxTokensField, openai};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    /// Z.AI otherwise stays silent until a tool call is whole, which looks like a stall.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_stream: Option<bool>,
    #[serde(flatten)]
    openai: Option<OpenAiOnly<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Switch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<openai::Choice<NamedTool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Format<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format<'a> {
    json_schema: openai::JsonSchema<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct NamedTool<'a> {
    function: Name<'a>,
}

#[derive(Serialize)]
struct Name<'a> {
    name: &'a str,
}

/// Other servers reject these.
#[derive(Serialize)]
struct OpenAiOnly<'a> {
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_tier: Option<&'static str>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Switch {
    Enabled,
    Disabled,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a ToolSchema,
}

pub(crate) fn body(
    request: &ModelRequest,
    vendor: Vendor,
    limit_field: Option<MaxTokensField>,
) -> serde_json::Result<Vec<u8>> {
    let openai = (vendor == Vendor::OpenAi).then(|| OpenAiOnly {
        store: false,
        prompt_cache_key: openai::cache_key(request),
        service_tier: openai::service_tier(request),
    });
    // OpenAI's newer models reject `max_tokens`.
    let usual = match vendor {
        Vendor::OpenAi => MaxTokensField::MaxCompletionTokens,
        _ => MaxTokensField::MaxTokens,
    };
    let limit = |field| request.max_tokens().filter(|_| field == limit_field.unwrap_or(usual));
    let sampling = &request.sampling;
    // OpenAI's reasoning models reject `stop`. The worker cuts their text instead.
    let takes_stop = !(vendor == Vendor::OpenAi && request.model.reasoning);
    let (thinking, reasoning_effort) = reasoning(request, vendor);
    let definitions = request.tools.iter().map(|tool| Definition {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
    });
    serde_json::to_vec(&Body {
        model: &request.model.id,
        stream: true,
        // Mistral has no such parameter, and reports usage unasked.
        stream_options: (vendor != Vendor::Mistral)
            .then_some(StreamOptions { include_usage: true }),
        tool_stream: (vendor == Vendor::Zai && !request.tools.is_empty()).then_some(true),
        max_tokens: limit(MaxTokensField::MaxTokens),
        max_completion_tokens: limit(MaxTokensField::MaxCompletionTokens),
        temperature: sampling.temperature,
        top_p: sampling.top_p,
        stop: (takes_stop && !sampling.stop.is_empty()).then_some(&sampling.stop),
        openai,
        thinking,
        reasoning_effort,
        tools: definitions.map(|function| Tool { function }).collect(),
        tool_choice: openai::tool_choice(request, |name| NamedTool { function: Name { name } }),
        response_format: openai::json_schema(request, vendor)
            .map(|json_schema| Format { json_schema }),
        messages: messages::translate(request, vendor),
    })
}

fn reasoning(request: &ModelRequest, vendor: Vendor) -> (Option<Switch>, Option<&'static str>) {
    let effort = openai::effort(request);
    let thinks = request.thinking != ThinkingLevel::Off;
    match vendor {
        Vendor::DeepSeek | Vendor::Zai if thinks => (Some(Switch::Enabled), effort),
        Vendor::DeepSeek | Vendor::Zai => {
            (request.model.reasoning.then_some(Switch::Disabled), None)
        }
        // Its models know no effort between none and this.
        Vendor::Mistral if thinks => (None, Some("high")),
        _ => (None, effort),
    }
}
