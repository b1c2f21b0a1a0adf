use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped_plugin::{ModelRequest, PromptMessage, ToolSchema};
use cheliped_types::{Block, ThinkingLevel, is_default};
use serde::Serialize;

use super::{Call, Function, USUAL_WINDOW};
use crate::openai::{self, Tool};
use crate::signature::Signature;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    think: Think,
    /// With these two, the server would drop what does not fit and say nothing.
    truncate: bool,
    shift: bool,
    options: Options<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<&'a ToolSchema>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Think {
    Switch(bool),
    Effort(&'static str),
}

#[derive(Serialize)]
struct Options<'a> {
    num_ctx: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    num_predict: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stop: &'a [String],
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "is_default")]
    thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

pub(crate) fn body(request: &ModelRequest) -> serde_json::Result<Vec<u8>> {
    let system = Message { role: "system", content: request.system.clone(), ..Message::default() };
    let system = (!request.system.is_empty()).then_some(Ok(system));
    let messages = system.into_iter().chain(request.messages.iter().map(message));
    let has_efforts = request.model.thinking_levels.contains(&ThinkingLevel::Low);
    serde_json::to_vec(&Body {
        model: &request.model.id,
        stream: true,
        think: match openai::effort(request).filter(|_| request.thinking != ThinkingLevel::Off) {
            Some(effort) if has_efforts => Think::Effort(effort),
            effort => Think::Switch(effort.is_some()),
        },
        truncate: false,
        shift: false,
        options: Options {
            num_ctx: request.model.context_window.unwrap_or(USUAL_WINDOW),
            num_predict: request.max_tokens(),
            temperature: request.sampling.temperature,
            top_p: request.sampling.top_p,
            stop: &request.sampling.stop,
        },
        format: request.output_schema.as_ref(),
        tools: openai::tools(request),
        messages: messages.collect::<Result<_, _>>()?,
    })
}

fn message(message: &PromptMessage) -> serde_json::Result<Message<'_>> {
    let mut out = Message { content: message.text(), ..Message::default() };
    match message {
        PromptMessage::User(input) => {
            out.role = "user";
            out.images.extend(input.images.iter().map(|it| BASE64_STANDARD.encode(&it.bytes)));
        }
        PromptMessage::Assistant(response) => {
            out.role = "assistant";
            for block in &response.content {
                match block {
                    Block::Thinking(it) if Signature::OLLAMA.of(it).is_some() => {
                        out.thinking.push_str(&it.text);
                    }
                    Block::ToolCall(call) => {
                        let arguments = serde_json::from_str(&call.arguments)?;
                        let function = Function { name: call.name.clone(), arguments };
                        out.tool_calls.push(Call { id: call.id.clone(), function });
                    }
                    _ => {}
                }
            }
        }
        PromptMessage::ToolResult(result) => {
            out.role = "tool";
            out.tool_name = Some(&result.name);
            out.tool_call_id = Some(&result.call_id);
        }
    }
    Ok(out)
}
