use std::borrow::Cow;
use std::collections::HashMap;

use cheliped_plugin::{ModelRequest, PromptMessage, UserPrompt};
use cheliped_types::{AssistantMessage, Block};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Extra, Google};
use crate::anthropic::Ephemeral;
use crate::signature::Signature;
use crate::vendor::Vendor;
use crate::{Compat, openai};

/// What Gemini takes in place of a signature, for a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Message<'a> {
    System {
        content: Content<'a>,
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
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a RawValue>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
        content: Content<'a>,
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
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Ephemeral>,
    },
    ImageUrl {
        image_url: ImageUrl,
    },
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

pub(super) fn translate<'a>(
    request: &'a ModelRequest,
    vendor: Vendor,
    compat: &Compat,
) -> Vec<Message<'a>> {
    let mut numbers = HashMap::new();
    // Mistral takes only ids of nine letters and digits.
    let mut id = |id| match vendor {
        Vendor::Mistral => {
            let next = numbers.len();
            Cow::Owned(format!("c{:08}", numbers.entry(id).or_insert(next)))
        }
        _ => Cow::Borrowed(id),
    };
    let system = Message::System { content: Content::Text(&request.system) };
    let mut messages = Vec::from_iter((!request.system.is_empty()).then_some(system));
    for message in &request.messages {
        match message {
            PromptMessage::User(input) => {
                if compat.requires_assistant_after_tool_result == Some(true)
                    && matches!(messages.last(), Some(Message::Tool { .. }))
                {
                    let content = Some("(Interrupted.)".into());
                    let tool_calls = Vec::new();
                    messages.push(Message::Assistant {
                        content,
                        reasoning_content: None,
                        reasoning_details: None,
                        tool_calls,
                    });
                }
                messages.push(Message::User { content: user(input) });
            }
            PromptMessage::Assistant(response) => {
                messages.push(assistant(response, vendor, compat, &mut id))
            }
            PromptMessage::ToolResult(result) => {
                let tool_call_id = id(&result.call_id);
                let name = compat.requires_tool_result_name.then_some(result.name.as_str());
                let content = Content::Text(&result.text);
                messages.push(Message::Tool { tool_call_id, name, content });
            }
        }
    }
    if compat.cache_control_format.is_some() && !compat.requires_string_content {
        // The system prompt outlives changes to what follows, so it gets a cache entry of its own.
        messages.first_mut().into_iter().for_each(cache);
        messages.last_mut().into_iter().for_each(cache);
    }
    messages
}

/// Asks for the prompt to be cached up to the text of `message`.
fn cache(message: &mut Message<'_>) {
    let (Message::System { content } | Message::User { content } | Message::Tool { content, .. }) =
        message
    else {
        return;
    };
    match content {
        Content::Text("") => {}
        Content::Text(text) => {
            *content = Content::Parts(vec![Part::Text { text, cache_control: Some(Ephemeral {}) }]);
        }
        Content::Parts(parts) => {
            if let Some(Part::Text { cache_control, .. }) = parts.first_mut() {
                *cache_control = Some(Ephemeral {});
            }
        }
    }
}

fn user(input: &UserPrompt) -> Content<'_> {
    if input.images.is_empty() {
        return Content::Text(&input.text);
    }
    let text =
        (!input.text.is_empty()).then_some(Part::Text { text: &input.text, cache_control: None });
    let urls = input.images.iter().map(openai::data_url);
    let images = urls.map(|url| Part::ImageUrl { image_url: ImageUrl { url } });
    Content::Parts(text.into_iter().chain(images).collect())
}

fn assistant<'a>(
    response: &'a AssistantMessage,
    vendor: Vendor,
    compat: &Compat,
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
    let reasoning_details = response.content.iter().find_map(|block| match block {
        Block::Thinking(thinking) => serde_json::from_str(Signature::DETAILS.of(thinking)?).ok(),
        _ => None,
    });
    // A server that sends this field needs it to go on after a tool call.
    let wanted = compat.requires_reasoning_content_on_assistant_messages == Some(true)
        || !(tool_calls.is_empty() || reasoning.is_empty());
    Message::Assistant {
        content: Some(response.text()).filter(|text| !text.is_empty()),
        reasoning_content: wanted.then_some(reasoning),
        reasoning_details,
        tool_calls,
    }
}
