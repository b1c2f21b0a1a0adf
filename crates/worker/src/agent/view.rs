//! The conversation as a model is shown it. Whatever the transcript holds, the view is a valid
//! request, so one bad entry never breaks a conversation.

use std::collections::HashSet;

use cheliped_types::{
    AssistantMessage, Block, Message, ProvenanceKind, ToolCall, ToolResult, UserMessage, text,
};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::call::Candidate;
use crate::conversation::Conversation;
use crate::results::{cut, outcome_unknown};
use crate::{PromptMessage, UserPrompt};

/// `messages` as `model` is shown them. The `conversation` has their attachments.
pub(super) fn build<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
    conversation: &Conversation<'_>,
    model: &Candidate,
) -> Vec<PromptMessage> {
    let mut view = Vec::new();
    let mut ids = HashSet::new();
    let info = &model.info;
    // About a quarter of the window, so that one result never leaves compaction without a way out.
    let max_result_bytes =
        conversation.max_result_bytes.min(info.window().try_into().unwrap_or(usize::MAX));
    let mut messages = messages.into_iter().peekable();
    while let Some(message) = messages.next() {
        match message {
            Message::User(input) => {
                view.push(PromptMessage::User(user(input, conversation, model)))
            }
            Message::Assistant(response) => {
                let mut results = Vec::new();
                while let Some(Message::ToolResult(result)) = messages.peek() {
                    results.push(result);
                    messages.next();
                }
                let images: Vec<_> =
                    results.iter().flat_map(|result| result.images.iter().cloned()).collect();
                view.extend(exchange(response, results, model, max_result_bytes, &mut ids));
                // Most providers take images in a user's message alone.
                if !images.is_empty() {
                    let shown = UserMessage::new("System: The tool calls returned these images.")
                        .attachments(images);
                    view.push(PromptMessage::User(user(&shown, conversation, model)));
                }
            }
            // A result without its call, or a notice.
            _ => {}
        }
    }
    if !matches!(view.first(), Some(PromptMessage::User(_))) {
        view.insert(0, PromptMessage::user("(The start of this conversation is not shown.)"));
    }
    view
}

fn user(input: &UserMessage, conversation: &Conversation<'_>, model: &Candidate) -> UserPrompt {
    let mut paragraphs = input.preamble.clone();
    if let Some(from) =
        input.provenance.as_ref().filter(|from| from.kind == ProvenanceKind::InterSession)
    {
        let source = json!({ "session": from.source_session_key, "channel": from.source_channel, "tool": from.source_tool });
        paragraphs.push(format!(
            "[From another session, not from the user: isUser=false, source={source}]"
        ));
    }
    paragraphs.push(input.text.clone());

    let mut images = Vec::new();
    for file in &input.attachments {
        let name = text::preview(file.name.as_deref().unwrap_or("unnamed"), 120);
        let saved = conversation.files.path(file).map(|path| format!(", saved as {path}"));
        let label = format!(
            "Attached: {name:?}, {}, {} bytes{}",
            file.mime_type,
            file.size,
            saved.as_deref().unwrap_or_default()
        );
        match (conversation.files.image(file, &model.name), conversation.files.text(file)) {
            (Some(image), _) if model.info.sees_images() => {
                paragraphs.extend(saved.map(|_| format!("[{label}. You can see it.]")));
                images.push(image.clone());
            }
            (_, Some(bytes)) => {
                paragraphs.push(format!(
                    "[{label}. Its text follows.]\n{}",
                    encoding_rs::UTF_8.decode(bytes).0
                ));
            }
            _ if saved.is_some() => {
                paragraphs.push(format!("[{label}. Use your tools to read it.]"))
            }
            _ => paragraphs.push(format!("[{label}. You cannot see its content.]")),
        }
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    UserPrompt::new(paragraphs.join("\n\n"), images)
}

/// A response and one result for each of its calls, or nothing if no part of it can be replayed.
fn exchange(
    response: &AssistantMessage,
    mut stored: Vec<&ToolResult>,
    model: &Candidate,
    max_result_bytes: usize,
    ids: &mut HashSet<String>,
) -> Vec<PromptMessage> {
    let same_provider =
        response.model.as_ref().is_some_and(|by| by.provider == model.name.provider);
    let mut replayed = response.clone();
    replayed.content.retain(|block| match block {
        Block::Text(text) => !text.trim().is_empty(),
        Block::Thinking(thinking) => same_provider && thinking.signature.is_some(),
        _ => true,
    });
    if replayed.content.iter().all(|block| matches!(block, Block::Thinking(_))) {
        return Vec::new();
    }

    let mut results = Vec::new();
    for block in &mut replayed.content {
        let Block::ToolCall(call) = block else { continue };
        let index = stored.iter().position(|result| result.call_id == call.id);
        let mut result =
            index.map_or_else(|| outcome_unknown(call), |index| stored.remove(index).clone());
        repair(call, ids);
        result.call_id.clone_from(&call.id);
        let fits = result.text.floor_char_boundary(max_result_bytes);
        let max_chars = result.text.get(..fits).map_or(0, |kept| kept.chars().count());
        result.text = cut(result.text, max_chars);
        results.push(PromptMessage::ToolResult(result));
    }
    [PromptMessage::Assistant(replayed)].into_iter().chain(results).collect()
}

/// Gives a call an id, a name and arguments that every provider takes. The outcome depends only
/// on the calls before it, so each request extends the one before.
fn repair(call: &mut ToolCall, ids: &mut HashSet<String>) {
    let plain = |text: &str, max_chars, empty: &str| {
        let text = if text.is_empty() { empty } else { text::prefix(text, max_chars) };
        text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
    };
    let mut id = plain(&call.id, 40, "call");
    let mut suffix = ids.len();
    while !ids.insert(id.clone()) {
        id = format!("{}_{suffix}", text::prefix(&id, 30));
        suffix += 1;
    }
    call.id = id;
    call.name = plain(&call.name, 64, "unnamed");
    if !call.arguments.trim_start().starts_with('{')
        || serde_json::from_str::<IgnoredAny>(&call.arguments).is_err()
    {
        call.arguments = "{}".into();
    }
}
