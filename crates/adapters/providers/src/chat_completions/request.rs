use cheliped_plugin::ModelRequest;
use cheliped_types::ThinkingLevel;
use serde::Serialize;

use super::messages::{self, Message};
use crate::vendor::Vendor;
use crate::{Compat, MaxTokensField, ThinkingFormat, openai};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    /// Z.AI otherwise stays silent until a tool call is whole, which looks like a stall.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_stream: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    store: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_tier: Option<&'static str>,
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
    #[serde(flatten)]
    thinking: Thinking,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<openai::Tool<'a>>,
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

/// Every way in which a server is told whether to think.
#[derive(Default, Serialize)]
struct Thinking {
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Switch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    enable_thinking: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chat_template_kwargs: Option<Template>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reasoning {
    Effort(&'static str),
    Enabled(bool),
}

#[derive(Serialize)]
struct Template {
    enable_thinking: bool,
}

pub(crate) fn body(
    request: &ModelRequest,
    vendor: Vendor,
    compat: &Compat,
) -> serde_json::Result<Vec<u8>> {
    // Most other servers reject what only OpenAI has.
    let is_openai = vendor == Vendor::OpenAi;
    let limit = |field| request.max_tokens().filter(|_| compat.max_tokens_field == Some(field));
    let sampling = &request.sampling;
    // OpenAI's reasoning models reject `stop`. The worker cuts their text instead.
    let takes_stop = !(is_openai && request.model.reasoning);
    serde_json::to_vec(&Body {
        model: &request.model.id,
        stream: true,
        stream_options: (compat.supports_usage_in_streaming == Some(true))
            .then_some(StreamOptions { include_usage: true }),
        tool_stream: compat.zai_tool_stream.filter(|is_on| *is_on && !request.tools.is_empty()),
        store: compat.supports_store.unwrap_or(is_openai).then_some(false),
        prompt_cache_key: openai::cache_key(request)
            .filter(|_| compat.supports_prompt_cache_key.unwrap_or(is_openai)),
        service_tier: openai::service_tier(request).filter(|_| is_openai),
        max_tokens: limit(MaxTokensField::MaxTokens),
        max_completion_tokens: limit(MaxTokensField::MaxCompletionTokens),
        temperature: sampling.temperature,
        top_p: sampling.top_p,
        stop: (takes_stop && !sampling.stop.is_empty()).then_some(&sampling.stop),
        thinking: thinking(request, vendor, compat),
        tools: openai::tools(request),
        tool_choice: openai::tool_choice(request, |name| NamedTool { function: Name { name } }),
        response_format: openai::json_schema(request, vendor)
            .map(|json_schema| Format { json_schema }),
        messages: messages::translate(request, vendor, compat),
    })
}

fn thinking(request: &ModelRequest, vendor: Vendor, compat: &Compat) -> Thinking {
    let thinks = request.thinking != ThinkingLevel::Off;
    let switch = (thinks || request.model.reasoning).then_some(thinks);
    let is_listed = request.model.thinking_levels.contains(&request.thinking);
    let effort = match vendor {
        _ if compat.supports_reasoning_effort == Some(false) => None,
        // Most of its models know no effort between none and this.
        Vendor::Mistral if thinks && !is_listed => Some("high"),
        _ => openai::effort(request),
    };
    let mut all = Thinking::default();
    match compat.thinking_format {
        Some(ThinkingFormat::DeepSeek | ThinkingFormat::Zai) => {
            all.thinking = switch.map(|on| if on { Switch::Enabled } else { Switch::Disabled });
            all.reasoning_effort = effort.filter(|_| thinks);
        }
        Some(ThinkingFormat::OpenRouter) => all.reasoning = effort.map(Reasoning::Effort),
        Some(ThinkingFormat::Together) => all.reasoning = switch.map(Reasoning::Enabled),
        Some(ThinkingFormat::Qwen) => all.enable_thinking = switch,
        Some(ThinkingFormat::QwenChatTemplate) => {
            all.chat_template_kwargs = switch.map(|enable_thinking| Template { enable_thinking });
        }
        Some(ThinkingFormat::OpenAi) | None => all.reasoning_effort = effort,
    }
    all
}
