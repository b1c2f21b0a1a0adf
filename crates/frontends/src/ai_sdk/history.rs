//! A conversation as the messages that `useChat` starts with.

use cheliped_app::{Message, Missing, PendingInput, Role};
use cheliped_gateway::Error;
use cheliped_types::Attachment;
use serde::Serialize;
use serde_json::Value;

use super::as_json;
use crate::chat::{self, Chat};
use crate::files::Inliner;

#[derive(Serialize)]
pub(super) struct UiPage {
    messages: Vec<UiMessage>,
    /// The `before` of the page with the older messages.
    next: Option<u64>,
}

#[derive(Serialize)]
struct UiMessage {
    id: String,
    role: Role,
    parts: Vec<Part>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
enum Part {
    StepStart,
    Text {
        text: String,
    },
    File {
        url: String,
        media_type: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        filename: Option<String>,
    },
    #[serde(untagged)]
    Tool {
        #[serde(rename = "type")]
        kind: String,
        tool_call_id: String,
        input: Value,
        provider_executed: bool,
        #[serde(flatten)]
        state: CallState,
    },
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
enum CallState {
    InputAvailable,
    OutputAvailable { output: Value },
    OutputError { error_text: String },
}

/// `queued` has to be read first, since an input moves from there to the history.
pub(super) async fn page(
    chat: &Chat,
    before: Option<u64>,
    mut queued: Vec<PendingInput>,
) -> Result<UiPage, Error> {
    let page = chat.page(before).await?.ok_or(Error::NotFound(Missing::Conversation))?;
    let has_started = |run: &String| page.items.iter().any(|it| it.run.as_ref() == Some(run));
    queued.retain(|input| before.is_none() && !input.has_started && !has_started(&input.run));

    let (mut messages, mut inliner) = (Vec::<UiMessage>::new(), Inliner::new(&chat.conversation));
    for message in page.items {
        match message.role {
            Role::User => messages.push(
                input(chat::id_of(&message), message.text, &message.files, &mut inliner).await,
            ),
            Role::Assistant => {
                let id = message.run.clone().unwrap_or_else(|| chat::id_of(&message));
                let earlier = messages.pop_if(|last| last.id == id).map(|last| last.parts);
                let parts = earlier.into_iter().flatten().chain(step(message)).collect();
                messages.push(UiMessage { id, role: Role::Assistant, parts });
            }
            Role::Tool => {
                let Some(UiMessage { parts, .. }) = messages.last_mut() else { continue };
                answer(parts, &message);
                parts.extend(files(&message.files, &mut inliner).await);
            }
            _ => {}
        }
    }
    for it in queued {
        let id = it.client_id.unwrap_or_else(|| format!("{}-input", it.run));
        messages.push(input(id, it.text, &it.files, &mut inliner).await);
    }
    Ok(UiPage { messages, next: page.next })
}

async fn input(
    id: String,
    text: String,
    attached: &[Attachment],
    inliner: &mut Inliner<'_>,
) -> UiMessage {
    let mut parts = files(attached, inliner).await;
    parts.extend((!text.is_empty()).then_some(Part::Text { text }));
    UiMessage { id, role: Role::User, parts }
}

async fn files(files: &[Attachment], inliner: &mut Inliner<'_>) -> Vec<Part> {
    let mut parts = Vec::new();
    for file in files {
        let (media_type, filename) = (file.mime_type.clone(), file.name.clone());
        parts.push(match inliner.base64(file).await {
            Ok(data) => {
                Part::File { url: format!("data:{media_type};base64,{data}"), media_type, filename }
            }
            Err(text) => Part::Text { text },
        });
    }
    parts
}

fn step(Message { text, calls, .. }: Message) -> impl Iterator<Item = Part> {
    let calls = calls.into_iter().map(|call| Part::Tool {
        kind: format!("tool-{}", call.name),
        tool_call_id: call.id,
        input: as_json(&call.arguments),
        provider_executed: true,
        state: CallState::InputAvailable,
    });
    [Part::StepStart]
        .into_iter()
        .chain((!text.is_empty()).then_some(Part::Text { text }))
        .chain(calls)
}

fn answer(parts: &mut [Part], result: &Message) {
    let call = parts.iter_mut().rev().find_map(|part| match part {
        Part::Tool { tool_call_id, state, .. } if result.call_id.as_ref() == Some(tool_call_id) => {
            Some(state)
        }
        _ => None,
    });
    if let Some(state) = call {
        *state = match result.is_error {
            true => CallState::OutputError { error_text: result.text.clone() },
            false => CallState::OutputAvailable { output: as_json(&result.text) },
        };
    }
}
