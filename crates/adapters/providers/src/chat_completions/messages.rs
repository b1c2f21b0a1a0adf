use std::borrow::Cow;
use std::collections::HashMap;

use cheliped_plugin::{ModelRequest, PromptMessage, UserPrompt};
use cheliped_types::{AssistantMessage, Block};
use serde::Serialize;

use super::{Extra, Google};
use crate::openai;
use crate::signature::Signature;
use crate::vendor::Vendor;

/// What Gemini takes in place of a signature, for a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Serialize)]
pub(super) struct ImageUrl {
    url: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Extra>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn translate(request: &ModelRequest, vendor: Vendor) -> Vec<Message<'_>> {
    let mut numbers = HashMap::new();
    // Mistral takes only ids of nine letters and digits.
    let mut id = |id| match vendor {
        Vendor::Mistral => {
            let next = numbers.len();
            Cow::Owned(format!("c{:08}", numbers.entry(id).or_insert(next)))
        }
        _ => Cow::Borrowed(id),
    };
    let system = Message::System { content: &request.system };
    let mut messages = Vec::from_iter((!request.system.is_empty()).then_some(system));
    for message in &request.messages {
        match message {
            PromptMessage::User(input) => {
                // Mistral also rejects input that comes straight after a tool's result.
                if vendor == Vendor::Mistral
                    && matches!(messages.last(), Some(Message::Tool { .. }))
                {
                    let content = Some("(Interrupted.)".into());
                    let tool_calls = Vec::new();
                    messages.push(Message::Assistant {
                        content,
                        reasoning_content: None,
                        tool_calls,
                    });
                }
                messages.push(Message::User { content: user(input) });
            }
            PromptMessage::Assistant(response) => {
                messages.push(assistant(response, vendor, &mut id))
            }
            PromptMessage::ToolResult(result) => {
                let tool_call_id = id(&result.call_id);
                messages.push(Message::Tool { tool_call_id, content: &result.text });
            }
        }
    }
    messages
}

fn user(input: &UserPrompt) -> Content<'_> {
    if input.images.is_empty() {
        return Content::Text(&input.text);
    }
    let text = (!input.text.is_empty()).then_some(Part::Text { text: &input.text });
    let urls = input.images.iter().map(openai::data_url);
    let images = urls.map(|url| Part::ImageUrl { image_url: ImageUrl { url } });
    Content::Parts(text.into_iter().chain(images).collect())
}

fn assistant<'a>(
    response: &'a AssistantMessage,
    vendor: Vendor,
    mut id: impl FnMut(&'a str) -> Cow<'a, str>,
) -> Message<'a> {
    let mut reasoning = String::new();
    let mut tool_calls = Vec::new();
    let mut signature = (vendor == Vendor::Google).then_some(UNSIGNED);
    for block in &response.content {
        match block {
            Block::Thinking(thinking) if Signature::REASONING_CONTENT.of(thinking).is_some() => {
                reasoning.push_str(&thinking.text);
            }
            Block::Thinking(thinking) => signature = Signature::GEMINI.of(thinking).or(signature),
            Block::ToolCall(call) => tool_calls.push(Call {
                id: id(&call.id),
                function: Function { name: &call.name, arguments: &call.arguments },
                extra_content: signature.take().map(|signature| Extra {
                    google: Some(Google { thought_signature: Some(signature.into()) }),
                }),
            }),
            _ => {}
        }
    }
    // A server that sends this field needs it to go on after a tool call. DeepSeek demands it of
    // every message, even one that had none.
    let wanted = vendor == Vendor::DeepSeek || !(tool_calls.is_empty() || reasoning.is_empty());
    Message::Assistant {
        content: Some(response.text()).filter(|text| !text.is_empty()),
        reasoning_content: wanted.then_some(reasoning),
        tool_calls,
    }
}
