//! What a conversation is made of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ApprovalDecision, ModelRef, ToolEffect, Usage, is_default};

/// One message of a transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Message {
    /// Input to a turn.
    User(UserMessage),
    /// One response of a model.
    Assistant(AssistantMessage),
    /// What a tool call returned.
    ToolResult(ToolResult),
    /// A remark of the gateway's own.
    Notice(Notice),
    /// State that a worker keeps between turns. Chat history leaves it out.
    Note(Note),
}

/// State that a worker keeps between turns. Notes are in the transcript, so a reset forgets them.
///
/// A context engine needs only [`Compaction`](Self::Compaction). The built-in loop writes the
/// others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Note {
    /// From here on, models see a summary in place of the oldest entries.
    #[non_exhaustive]
    Compaction {
        /// The text that stands for the entries before `first_kept`.
        summary: String,
        /// The position of the first entry that the summary does not cover.
        first_kept: u64,
    },
    /// A step of a memory flush, stored so that its tool calls are never repeated.
    FlushStep(Box<Message>),
    /// The memory flush since the last compaction is done.
    Flushed {
        /// True if the model has reported that it saved something.
        stored: bool,
    },
    /// An attachment has been put into the workspace.
    Saved {
        /// The key of the attachment's blob.
        blob: String,
        /// The file's path, relative to the workspace.
        path: String,
    },
    /// A recording has been listened to.
    Transcribed {
        /// The key of the recording's blob.
        blob: String,
        /// What was said, or why that is not known.
        words: Result<String, String>,
    },
    /// An image has been made fit for models.
    Scaled {
        /// The key of the original's blob.
        blob: String,
        /// What models are shown in its place. Absent if the image cannot be scaled.
        copy: Option<Attachment>,
    },
    /// From here on, requests are changed in a way without which a provider has refused them.
    Repaired(Repair),
    /// An outside runtime was given the turn, and may have acted.
    Delegated,
    /// An outside runtime has the conversation up to here under an id of its own.
    RuntimeSession {
        /// Identifies the runtime, and the login to it.
        runtime: String,
        /// The runtime's own id for the conversation.
        id: String,
        /// What the runtime's session has cost so far, in millionths of a US dollar.
        #[serde(default, skip_serializing_if = "is_default")]
        cost_micros: u64,
    },
}

/// A change to what models are shown. The transcript itself stays whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Repair {
    /// The reasoning before this position is left out.
    Reasoning(u64),
    /// This model gets the tools with plain schemas.
    Schemas(ModelRef),
    /// This model is not shown the images with these blobs.
    Images(ModelRef, Vec<String>),
    /// The content of the messages at these positions is left out.
    Messages(Vec<u64>),
}

/// A piece of a model's response.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Block {
    /// Text for the user.
    Text(String),
    /// The model's reasoning.
    Thinking(Thinking),
    /// A request to run a tool.
    ToolCall(ToolCall),
}

record! {
    /// Input to a turn.
    pub struct UserMessage {
        /// What the sender wrote.
        text: String,
    } optional {
        /// The files that came with the message.
        attachments: Vec<Attachment>,
        /// Where the message came from. Absent for a message straight from the user.
        provenance: Option<Provenance>,
        /// Lines that the model reads before the text, and that chat history leaves out.
        preamble: Vec<String>,
        /// The id that the sender's client has given the message.
        client_id: Option<String>,
    }

    /// A file whose bytes are in the blob store.
    pub struct Attachment {
        /// The key of the blob.
        blob: String,
        /// The file's media type, such as `image/png`.
        mime_type: String,
        /// The file's length in bytes.
        size: u64,
    } optional {
        /// The file name that the sender gave. Never use it as a path unchecked.
        name: Option<String>,
    }

    /// One response of a model.
    pub struct AssistantMessage {
        /// The blocks, in the order in which they came.
        content: Vec<Block>,
        /// Why the response ended.
        stop_reason: StopReason,
    } optional {
        /// The model that wrote the response. Absent for the gateway's answers to commands.
        model: Option<ModelRef>,
        /// The tokens and the money that the response used.
        usage: Usage,
        /// The calls that failed before this one answered.
        retries: Vec<FailedCall>,
    }

    /// A model call that brought no response.
    pub struct FailedCall {
        /// The model that was asked.
        model: ModelRef,
        /// What went wrong.
        kind: crate::FailureKind,
    }

    /// A model's reasoning.
    pub struct Thinking {
        /// The readable part of the reasoning, which may be empty.
        text: String,
    } optional {
        /// Opaque data that the provider wants back unchanged, and that is of no use to any other.
        signature: Option<String>,
    }

    /// A model's request to run a tool.
    pub struct ToolCall {
        /// The id that pairs the call with its result.
        id: String,
        /// The name of the tool to run.
        name: String,
        /// The arguments as JSON text, just as the model wrote them, so possibly invalid.
        arguments: String,
    }

    /// What a tool call returned.
    pub struct ToolResult {
        /// The id of the call that this result answers.
        call_id: String,
        /// The name of the tool that was called.
        name: String,
        /// The text that the model is shown.
        text: String,
    } optional {
        /// True if the call failed.
        is_error: bool,
        /// Images for the model to look at.
        images: Vec<Attachment>,
        /// Files for the user.
        files: Vec<Attachment>,
        /// Why the work failed although the call returned its output, such as a command's exit
        /// code.
        failure: Option<String>,
        /// What the call has done, for whoever has to know without reading its text.
        effects: Vec<ToolEffect>,
        /// What a person decided, if the call needed approval.
        decision: Option<Box<ApprovalDecision>>,
    }

    /// A remark of the gateway's own, for people rather than models.
    pub struct Notice {
        /// The kind of event that the notice marks.
        kind: NoticeKind,
        /// The text that people are shown.
        text: String,
    }
}

record! {
    /// Where a message came from.
    #[derive(schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct Provenance {
        /// The kind of sender.
        kind: ProvenanceKind,
    } optional {
        /// The id of the session in which the message arose.
        origin_session_id: Option<String>,
        /// The key of the session that sent the message.
        source_session_key: Option<String>,
        /// The channel that the message came by.
        source_channel: Option<String>,
        /// The tool that sent the message.
        source_tool: Option<String>,
    }
}

words! {
    /// The kind of sender behind a message.
    #[derive(JsonSchema)]
    pub enum ProvenanceKind {
        /// A person.
        ExternalUser = "external_user",
        /// The agent of another session.
        InterSession = "inter_session",
        /// The gateway or its host.
        InternalSystem = "internal_system",
    }

    /// Why a model's response ended.
    pub enum StopReason {
        /// The response is complete.
        Stop = "stop",
        /// The response reached the model's output limit.
        Length = "length",
        /// The model waits for tool results.
        ToolUse = "toolUse",
        /// The provider declined to go on.
        Refusal = "refusal",
        /// The run was stopped.
        Aborted = "aborted",
    }

    /// What a [`Notice`] marks.
    pub enum NoticeKind {
        /// The conversation starts anew here.
        Reset = "reset",
        /// A run ended without an answer.
        Failure = "failure",
        /// The model is no longer shown a part of the conversation.
        Omission = "omission",
    }
}

impl Note {
    /// A [`Compaction`](Self::Compaction) note, by which `summary` stands for the entries before
    /// `first_kept`.
    pub fn compaction(summary: impl Into<String>, first_kept: u64) -> Self {
        Self::Compaction { summary: summary.into(), first_kept }
    }
}

impl Attachment {
    /// Whether the file is an image.
    pub fn is_image(&self) -> bool {
        self.mime_type.starts_with("image/")
    }
}

impl AssistantMessage {
    /// A complete response that is only `text`.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::new([Block::Text(text.into())], StopReason::Stop)
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}
