//! Sizes in tokens, without a tokenizer: four bytes to a token.

use cheliped_types::{AssistantMessage, Block, Message};

use crate::{ModelRequest, PromptMessage, ToolSpec};

const IMAGE_TOKENS: u64 = 1200;
/// For the markup around a message or a tool.
const FRAMING_BYTES: usize = 16;

pub(crate) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

fn response_bytes(response: &AssistantMessage) -> usize {
    let block = |block: &Block| match block {
        Block::Text(text) => text.len(),
        Block::Thinking(thinking) => thinking.text.len(),
        Block::ToolCall(call) => FRAMING_BYTES + call.name.len() + call.arguments.len(),
        _ => 0,
    };
    response.content.iter().map(block).sum()
}

/// Of the part of a request that does not change.
pub(crate) fn fixed_bytes(system: &str, tools: &[ToolSpec]) -> usize {
    let tool = |tool: &ToolSpec| {
        FRAMING_BYTES + tool.name.len() + tool.description.len() + tool.parameters.as_str().len()
    };
    system.len() + tools.iter().map(tool).sum::<usize>()
}

/// As a model with `window` is shown it.
pub(crate) fn message_tokens(message: &Message, window: u64) -> u64 {
    let content = match message {
        Message::User(input) => {
            let files = input.attachments.iter().map(|file| {
                if file.is_image() { IMAGE_TOKENS } else { file.size.min(32 << 10) / 4 }
            });
            tokens(input.text.len() + input.preamble.iter().map(String::len).sum::<usize>())
                + files.sum::<u64>()
        }
        Message::Assistant(response) => tokens(response_bytes(response)),
        Message::ToolResult(result) => {
            tokens(result.text.len()).min(window / 4) + IMAGE_TOKENS * result.images.len() as u64
        }
        _ => return 0,
    };
    content + tokens(FRAMING_BYTES)
}

pub(crate) fn request_tokens(request: &ModelRequest) -> u64 {
    let message = |message: &PromptMessage| {
        FRAMING_BYTES
            + match message {
                PromptMessage::User(input) => {
                    input.text.len() + input.images.len() * 4 * IMAGE_TOKENS as usize
                }
                PromptMessage::Assistant(response) => response_bytes(response),
                PromptMessage::ToolResult(result) => result.text.len(),
            }
    };
    tokens(
        fixed_bytes(&request.system, &request.tools)
            + request.messages.iter().map(message).sum::<usize>(),
    )
}

/// What a budget sets aside for a prompt: no token is shorter than a byte.
pub(crate) fn most_tokens(request: &ModelRequest) -> u64 {
    (4 * request_tokens(request)).min(request.model.context_window.unwrap_or(u64::MAX))
}

/// The tokens that the prompt leaves for the response, erring on the safe side.
pub(crate) fn room(request: &ModelRequest) -> u64 {
    const LEAST: u64 = 256;
    let Some(window) = request.model.context_window else { return u64::MAX };
    let prompt = request_tokens(request);
    let left = window.saturating_sub(prompt);
    left.saturating_sub(prompt / 3 + 1024).max(left / 2).max(LEAST)
}

/// The limit on the response, if there is one. Many servers count all of it against the window.
pub(crate) fn fitted_limit(request: &ModelRequest) -> Option<u64> {
    request.max_tokens().map(|limit| limit.min(room(request)))
}
