use cheliped_plugin::{ModelRequest, PromptMessage, ToolSchema};
use cheliped_types::{Block, ThinkingLevel};
use serde::Serialize;

use super::Reasoning;
use crate::signature::{Signature, replayable};
use crate::vendor::Vendor;
use crate::{Compat, openai};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    store: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_tier: Option<&'static str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<openai::Choice<NamedTool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Text<'a>>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
struct Text<'a> {
    format: Format<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format<'a> {
    JsonSchema(openai::JsonSchema<'a>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct NamedTool<'a> {
    name: &'a str,
}

#[derive(Serialize)]
struct Effort {
    effort: &'static str,
    /// Without summaries, long reasoning cannot be told from a stall.
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a ToolSchema,
    /// Strict mode, the default, allows no optional parameter.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'static str>,
    },
    Reasoning(Reasoning),
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    InputImage { image_url: String, detail: &'static str },
}

pub(crate) fn body(
    request: &ModelRequest,
    vendor: Vendor,
    compat: &Compat,
) -> serde_json::Result<Vec<u8>> {
    let thinks = request.thinking != ThinkingLevel::Off;
    let tools = request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
        strict: false,
    });
    serde_json::to_vec(&Body {
        model: &request.model.id,
        stream: true,
        store: (compat.supports_store != Some(false)).then_some(false),
        // This format has no stop sequences. The worker cuts the text instead.
        max_output_tokens: request.max_tokens(),
        temperature: request.sampling.temperature,
        top_p: request.sampling.top_p,
        reasoning: openai::effort(request)
            .filter(|_| compat.supports_reasoning_effort != Some(false))
            .map(|effort| Effort { effort, summary: thinks.then_some("auto") }),
        // A model that cannot reason rejects this.
        include: (thinks || request.model.reasoning).then_some(["reasoning.encrypted_content"]),
        prompt_cache_key: openai::cache_key(request)
            .filter(|_| compat.supports_prompt_cache_key != Some(false)),
        service_tier: openai::service_tier(request),
        instructions: &request.system,
        tools: tools.collect(),
        tool_choice: openai::tool_choice(request, |name| NamedTool { name }),
        text: openai::json_schema(request, vendor)
            .map(|schema| Text { format: Format::JsonSchema(schema) }),
        input: request.messages.iter().flat_map(items).collect(),
    })
}

fn items(message: &PromptMessage) -> Vec<Item<'_>> {
    match message {
        PromptMessage::User(user) if user.images.is_empty() => {
            vec![Item::Message { role: "user", content: Content::Text(&user.text), phase: None }]
        }
        PromptMessage::User(user) => {
            let text = (!user.text.is_empty()).then_some(Part::InputText { text: &user.text });
            let urls = user.images.iter().map(openai::data_url);
            let images = urls.map(|image_url| Part::InputImage { image_url, detail: "auto" });
            let content = Content::Parts(text.into_iter().chain(images).collect());
            vec![Item::Message { role: "user", content, phase: None }]
        }
        PromptMessage::Assistant(response) => {
            let mut phase = None;
            replayable(response).iter().filter_map(|block| output(block, &mut phase)).collect()
        }
        PromptMessage::ToolResult(result) => {
            vec![Item::FunctionCallOutput { call_id: &result.call_id, output: &result.text }]
        }
    }
}

/// `phase` is that of the next text.
fn output<'a>(block: &'a Block, phase: &mut Option<&'static str>) -> Option<Item<'a>> {
    let said =
        |text, phase| Item::Message { role: "assistant", content: Content::Text(text), phase };
    match block {
        Block::Text(text) => Some(said(text, phase.take())),
        Block::Thinking(thinking) if Signature::COMMENTARY.of(thinking).is_some() => {
            Some(said(&thinking.text, Some("commentary")))
        }
        Block::Thinking(thinking) if Signature::FINAL_ANSWER.of(thinking).is_some() => {
            *phase = Some("final_answer");
            None
        }
        Block::Thinking(thinking) => {
            serde_json::from_str(Signature::RESPONSES.of(thinking)?).ok().map(Item::Reasoning)
        }
        Block::ToolCall(call) => Some(Item::FunctionCall {
            call_id: &call.id,
            name: &call.name,
            arguments: &call.arguments,
        }),
        _ => None,
    }
}
