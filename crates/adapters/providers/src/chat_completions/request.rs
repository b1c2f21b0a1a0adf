use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_protocol::{ThinkingLevel, ToolCall};
use cheliped_worker::{Image, ModelRequest, PromptMessage, ToolSpec};
use reqwest::Url;
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    store: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Definition<'a>>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<F> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    function: F,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Function<Call<'a>>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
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
    Text { text: &'a str },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Serialize)]
struct ImageUrl {
    url: String,
}

pub(crate) fn body(request: &ModelRequest, base_url: &Url) -> serde_json::Result<Vec<u8>> {
    // Other servers reject `store` and `max_completion_tokens`; OpenAI's newer models, `max_tokens`.
    let is_openai = base_url.host_str() == Some("api.openai.com");
    let system =
        (!request.system.is_empty()).then_some(Message::System { content: &request.system });
    serde_json::to_vec(&Body {
        model: &request.model.id,
        stream: true,
        stream_options: StreamOptions { include_usage: true },
        store: is_openai.then_some(false),
        max_tokens: request.model.max_tokens.filter(|_| !is_openai),
        max_completion_tokens: request.model.max_tokens.filter(|_| is_openai),
        reasoning_effort: effort(request.thinking),
        tools: request.tools.iter().map(definition).collect(),
        messages: system.into_iter().chain(request.messages.iter().map(message)).collect(),
    })
}

fn effort(level: ThinkingLevel) -> Option<&'static str> {
    match level {
        ThinkingLevel::Off => None,
        ThinkingLevel::Minimal | ThinkingLevel::Low => Some("low"),
        ThinkingLevel::Medium | ThinkingLevel::Adaptive => Some("medium"),
        _ => Some("high"),
    }
}

fn definition(tool: &ToolSpec) -> Function<Definition<'_>> {
    let function = Definition {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
    };
    Function { id: None, function }
}

fn call(call: &ToolCall) -> Function<Call<'_>> {
    Function {
        id: Some(call.id.clone()),
        function: Call { name: &call.name, arguments: &call.arguments },
    }
}

fn image(image: &Image) -> Part<'_> {
    let url = format!("data:{};base64,{}", image.mime_type, STANDARD.encode(&image.bytes));
    Part::ImageUrl { image_url: ImageUrl { url } }
}

fn message(message: &PromptMessage) -> Message<'_> {
    match message {
        PromptMessage::User(user) if user.images.is_empty() => {
            Message::User { content: Content::Text(&user.text) }
        }
        PromptMessage::User(user) => {
            let text = (!user.text.is_empty()).then_some(Part::Text { text: &user.text });
            Message::User {
                content: Content::Parts(
                    text.into_iter().chain(user.images.iter().map(image)).collect(),
                ),
            }
        }
        PromptMessage::Assistant(response) => Message::Assistant {
            content: Some(response.text()).filter(|text| !text.is_empty()),
            tool_calls: response.tool_calls().map(call).collect(),
        },
        PromptMessage::ToolResult(result) => {
            Message::Tool { tool_call_id: &result.call_id, content: &result.text }
        }
    }
}
