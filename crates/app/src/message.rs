//! A conversation's messages, as its user may see them.

use cheliped_admission::Run;
use cheliped_sessions::{TranscriptEntry, said_in_chat};
use cheliped_types::{
    ApprovalDecision, Attachment, Message as Stored, ProvenanceKind, RunSource, StopReason,
    Timestamp, ToolCall, Usage, is_default, record, words,
};
use serde::{Deserialize, Serialize};

const MAX_PAGE: usize = 200;

record! {
    /// One stored message of a conversation.
    pub struct Message {
        /// The message's position in its conversation. Ids rise, with gaps, and none is used twice.
        id: u64,
        /// When the message was stored.
        at: Timestamp,
        /// Who speaks.
        role: Role,
        /// What is said. It may be empty beside files or calls.
        text: String,
    } optional {
        /// The id of the run that stored the message.
        run: Option<String>,
        /// The [id](crate::Input::client_id) that a client has given its input.
        client_id: Option<String>,
        /// What an assistant's message has used.
        usage: Usage,
        /// The files of an input or of a tool's result.
        files: Vec<Attachment>,
        /// The tool calls of an assistant's message.
        calls: Vec<ToolCall>,
        /// What cut an assistant's message short, if it is not whole.
        cut_by: Option<StopReason>,
        /// The id of the call that a tool's message answers.
        call_id: Option<String>,
        /// True if that call failed, or was not made.
        is_error: bool,
        /// Who allowed or denied that call and why, if it needed approval.
        decision: Option<ApprovalDecision>,
    }

    /// An input whose run has not ended.
    pub struct PendingInput {
        /// The id of the run.
        run: String,
        /// When the input was stored.
        at: Timestamp,
        /// What the input says.
        text: String,
    } optional {
        /// The [id](crate::Input::client_id) that a client has given the input.
        client_id: Option<String>,
        /// The input's files.
        files: Vec<Attachment>,
        /// True if the run has started, and the input is among the conversation's messages.
        has_started: bool,
    }
}

words! {
    /// Who speaks in a [`Message`].
    pub enum Role {
        /// The user.
        User = "user",
        /// The model.
        Assistant = "assistant",
        /// A tool, with the result of a call.
        Tool = "tool",
        /// The gateway: to correct the model, to bring a task's result, or to say why a run failed.
        System = "system",
    }
}

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T, Next = u64> {
    /// The page's items.
    pub items: Vec<T>,
    /// What to ask for the next page with. Absent on the last.
    pub next: Option<Next>,
}

pub(crate) fn page_size(limit: usize) -> usize {
    limit.clamp(1, MAX_PAGE)
}

/// `entry` as its conversation's user may see it. Of what an operator has written there, that is only
/// what was said.
pub(crate) fn for_user(mut entry: TranscriptEntry) -> Option<TranscriptEntry> {
    let is_own = entry.run.as_ref().is_some_and(|run| run.kind() == Some(RunSource::User));
    if !entry.by_guest && !is_own {
        entry.message = said_in_chat(entry.message)?;
    }
    Some(entry)
}

impl PendingInput {
    /// `None` for a run that the user has not sent.
    pub(crate) fn of(run: &Run) -> Option<Self> {
        let input = &run.request.input;
        (run.key().kind() == Some(RunSource::User)).then(|| {
            Self::new(run.key().id(), run.accepted_at, &input.text)
                .client_id(input.client_id.clone())
                .files(input.attachments.clone())
                .has_started(run.started_at.is_some())
        })
    }
}

impl Message {
    /// `None` for an entry that people are not shown.
    pub(crate) fn of(entry: TranscriptEntry) -> Option<Self> {
        let new = |role, text: String| Self::new(entry.seq, entry.at, role, text);
        let message = match entry.message {
            _ if !entry.audience.includes_people() => return None,
            Stored::User(input) => {
                let is_users =
                    input.provenance.is_none_or(|it| it.kind == ProvenanceKind::ExternalUser);
                new(if is_users { Role::User } else { Role::System }, input.text)
                    .client_id(input.client_id)
                    .files(input.attachments)
            }
            Stored::Assistant(response) => {
                let is_whole =
                    matches!(response.stop_reason, StopReason::Stop | StopReason::ToolUse);
                new(Role::Assistant, response.text())
                    .usage(response.usage)
                    .calls(Vec::from_iter(response.tool_calls().cloned()))
                    .cut_by((!is_whole).then_some(response.stop_reason))
            }
            Stored::ToolResult(result) => new(Role::Tool, result.text)
                .files([result.images, result.files].concat())
                .call_id(result.call_id)
                .is_error(result.is_error)
                .decision(result.decision.map(|decision| *decision)),
            Stored::Notice(notice) => new(Role::System, notice.text),
            _ => return None,
        };
        Some(message.run(entry.run.map(|run| run.id().to_owned())))
    }
}
