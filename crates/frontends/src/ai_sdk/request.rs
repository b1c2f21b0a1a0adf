//! What `useChat` posts: a new message, an edit, a regeneration, or answers to an assistant's calls.

use std::collections::BTreeMap;

use cheliped_app::{Decision, Input, Reviewer, RunHandle};
use cheliped_gateway::Error;
use cheliped_types::{ClientTool, Resolution};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::stream::Shown;
use crate::Refusal;
use crate::chat::{Chat, Depth, Found, Said};
use crate::files::Upload;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ChatRequest {
    pub(super) id: String,
    #[serde(default)]
    messages: Vec<UiMessage>,
    /// The last message alone, from a client that does not resend the others.
    message: Option<UiMessage>,
    #[serde(default)]
    trigger: Trigger,
    message_id: Option<String>,
    /// The page's own tools, by name. The SDK has no field for them, and this is assistant-ui's.
    #[serde(default)]
    tools: BTreeMap<String, Tool>,
    system: Option<String>,
}

#[derive(Deserialize)]
struct Tool {
    #[serde(default)]
    description: String,
    #[serde(default, alias = "inputSchema")]
    parameters: Map<String, Value>,
}

#[derive(Deserialize, Default, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Trigger {
    #[default]
    SubmitMessage,
    RegenerateMessage,
}

#[derive(Deserialize)]
struct UiMessage {
    id: String,
    role: Role,
    parts: Vec<Part>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    User,
    Assistant,
}

/// Not an enum, since a tool's name is part of the type.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    tool_call_id: Option<String>,
    state: Option<String>,
    #[serde(default)]
    output: Value,
    error_text: Option<String>,
    approval: Option<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

impl ChatRequest {
    /// Returns the run to stream, and how much of it the client shows already.
    pub(super) async fn carry_out(mut self, chat: &Chat) -> Result<(RunHandle, Shown), Refusal> {
        let last = self.message.take().or_else(|| self.messages.pop());
        let last = last.ok_or_else(|| Refusal::invalid("messages", "there is none"))?;
        match last.role {
            Role::Assistant => last.answer_calls(chat).await,
            Role::User => Ok((self.submit(chat, last).await?, Shown::default())),
            Role::System => Err(Refusal::invalid("messages", "the last one is a system message")),
        }
    }

    async fn submit(self, chat: &Chat, last: UiMessage) -> Result<RunHandle, Refusal> {
        let is_edit =
            self.trigger == Trigger::SubmitMessage && self.message_id.as_ref() == Some(&last.id);
        let is_again = self.trigger == Trigger::RegenerateMessage;
        let depth = if is_edit || is_again { Depth::All } else { Depth::LastPage };
        Ok(match chat.find(&last.id, depth).await? {
            Some(Found { position: Some(position), .. }) if is_edit => {
                chat.edit(position, &last.id, self.settings(last.input()?)).await?
            }
            Some(Found { position: Some(position), .. }) if is_again => {
                chat.regenerate(position, self.settings(Input::default())).await?
            }
            Some(_) if is_edit => return Err(Error::Busy.into()),
            Some(Found { run, .. }) => chat.visit.run(&run.ok_or(Error::KeyConflict)?).await?,
            None => {
                chat.send(&last.id, self.settings(last.input()?), self.earlier(&last.id)).await?
            }
        })
    }

    fn settings(&self, input: Input) -> Input {
        let system = self.messages.iter().filter(|message| message.role == Role::System);
        let input = self.tools.iter().fold(input, |input, (name, tool)| {
            input.client_tool(ClientTool::new(name, &tool.description, tool.parameters.clone()))
        });
        match system
            .map(UiMessage::text)
            .chain(self.system.clone())
            .collect::<Vec<_>>()
            .join("\n\n")
        {
            none if none.is_empty() => input,
            instructions => input.instructions(instructions),
        }
    }

    fn earlier(&self, last: &str) -> Vec<Said> {
        let messages = self.messages.iter().filter(|message| message.id != last);
        let said = messages.filter_map(|message| match message.role {
            Role::System => None,
            Role::User => Some(Said::User { id: message.id.clone(), text: message.text() }),
            Role::Assistant => Some(Said::Assistant { text: message.text() }),
        });
        said.collect()
    }
}

impl UiMessage {
    fn text(&self) -> String {
        let texts = self.parts.iter().filter(|part| part.kind == "text");
        texts.filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n")
    }

    fn input(&self) -> Result<Input, Refusal> {
        let mut files = self.parts.iter().filter(|part| part.kind == "file");
        files.try_fold(Input::text(self.text()), |input, part| {
            let file =
                Upload::from_url(part.filename.clone(), part.url.as_deref().unwrap_or_default());
            Ok(input
                .file(file.map_err(|problem| Refusal::invalid("messages", problem))?.into_file()))
        })
    }

    /// Gives the run of this message what its last step holds of results and decisions.
    async fn answer_calls(self, chat: &Chat) -> Result<(RunHandle, Shown), Refusal> {
        let run = chat.visit.run(&self.id).await?;
        let waits = run.waits().await?;
        let steps = Vec::from_iter(self.parts.split(|part| part.kind == "step-start").skip(1));
        let calls = steps.last().copied().unwrap_or_default().iter();
        let calls =
            Vec::from_iter(calls.filter_map(|part| Some((part.tool_call_id.as_ref()?, part))));
        // A step without calls has broken off, and is sent anew.
        let is_unfinished = calls.is_empty() && !steps.is_empty();
        let responses = steps.len() - usize::from(is_unfinished);
        let mut shown = Shown { responses, is_unfinished, ..Shown::default() };
        for (id, part) in calls {
            shown.calls.push(id.clone());
            if let Some(result) = part.result() {
                shown.results.push(id.clone());
                let key = waits
                    .calls
                    .iter()
                    .find(|call| call.call_id == *id)
                    .and_then(|call| call.key.as_ref());
                if let Some(key) = key {
                    chat.visit.gateway.resolve(key.as_str(), result).await?;
                }
            } else if let Some(Answer { id, approved: Some(approved), reason }) = &part.approval
                && waits.approvals.iter().any(|approval| approval.id == *id)
            {
                let decision = if *approved { Decision::AllowOnce } else { Decision::Deny };
                let by = Reviewer::new(chat.visit.reviewer()?).reason(reason.clone());
                run.decide(id, decision, by).await?;
            }
        }
        Ok((run, shown))
    }
}

impl Part {
    fn result(&self) -> Option<Resolution> {
        match (self.state.as_deref()?, &self.output) {
            ("output-available", Value::String(text)) => Some(text.into()),
            ("output-available", other) => Some(other.to_string().into()),
            ("output-error", _) => {
                Some(Resolution::error(self.error_text.clone().unwrap_or_default()))
            }
            _ => None,
        }
    }
}
