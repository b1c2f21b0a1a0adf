//! What a remote worker and its gateway say to each other. Both must speak the same [`VERSION`].

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use cheliped_sessions::TranscriptEntry;
use cheliped_types::{
    ApprovalRequest, CallKey, CallStep, Lease, Message, ModelRef, ToolCall, ToolResult, TurnEvent,
    TurnOutcome, Usage,
};
use cheliped_worker::{
    Estimate, LoginStep, MediaPrices, ModelInfo, ModelRequest, OutputFile, PromptFiles,
    ToolContext, ToolSpec, Turn, TurnStart, WorkerConfig,
};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::Answer;

pub(crate) const VERSION: u32 = 5;

/// A message of the job stream.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Signal {
    Connected {
        version: u32,
    },
    Ping,
    /// Repeated until a worker takes it. `only` is the one that has the session's workspace.
    Job {
        id: String,
        only: Option<String>,
    },
    /// Repeated until the job ends.
    Cancel {
        id: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) job: String,
    pub(crate) worker: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Assignment {
    pub(crate) lease: Lease,
    pub(crate) token: String,
    pub(crate) turn: Turn,
    /// How many steps the run has recorded.
    pub(crate) steps: u32,
    pub(crate) status_ms: u64,
    /// How long the lease lasts, unless a status extends it.
    pub(crate) good_for_ms: u64,
    pub(crate) setup: Setup,
    pub(crate) opening: Opening,
}

/// The answers to what every turn asks first. They stand until its first step or model call.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Opening {
    pub(crate) transcript: Option<(Range<u64>, Vec<TranscriptEntry>)>,
    pub(crate) has_steering: Option<bool>,
    pub(crate) models: Option<Vec<ModelRef>>,
}

/// What a gateway lends to its workers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Setup {
    pub(crate) config: WorkerConfig,
    /// Each provider's number of keys, and its models.
    pub(crate) providers: BTreeMap<String, (usize, Vec<ModelInfo>)>,
    /// Each tool with the plugin that it came from.
    pub(crate) tools: Vec<(ToolSpec, String)>,
    pub(crate) host_tools: Vec<ToolSpec>,
    pub(crate) sources: Vec<String>,
    /// The prices of each transcriber.
    pub(crate) transcribers: Vec<Option<MediaPrices>>,
    pub(crate) has_hooks: bool,
    pub(crate) carried: PromptFiles,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Response {
    pub(crate) lease: Lease,
    pub(crate) post: Post,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Post {
    /// The worker is alive. The answer says how long the lease lasts, in milliseconds.
    Status,
    Events(Vec<TurnEvent>),
    /// The step that follows the first `after`, so that a repeat is known as one.
    Step {
        after: u32,
        messages: Vec<Message>,
    },
    /// The turn's last events, and its outcome. `None` gives the attempt up.
    Done(Vec<TurnEvent>, Option<Box<TurnOutcome>>),
    Notice(String),
    Ask(Box<Ask>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ask {
    Transcript(Range<u64>),
    HasSteering,
    TakeSteering,
    /// The answer is the blob in base64, if there is one.
    Blob(String),
    PutFile(OutputFile),
    HostTool(ToolCall),
    StartTask(ToolCall),
    Approval(ApprovalRequest),
    Advance(Vec<(CallKey, String)>, CallStep),
    /// A request that belongs to the tool call with this key.
    ForCall(CallKey, Box<Ask>),
    Models,
    Reserve(Estimate),
    Settle {
        call: u32,
        used: Usage,
    },
    Model {
        provider: String,
        key: usize,
        request: Box<ModelRequest>,
    },
    /// The transcriber's number, and the recording.
    Transcribe(usize, OutputFile),
    Review {
        tool: String,
        args: String,
    },
    Tool {
        tool: String,
        args: String,
    },
    Toolset {
        source: String,
    },
    SourceTool {
        source: String,
        tool: String,
        args: String,
    },
    Login {
        source: String,
        step: LoginStep,
    },
    BeforeTurn(TurnStart),
    AfterTurn(TurnOutcome),
    BeforeTool(ToolCall),
    AfterTool(ToolCall, ToolResult),
    BeforeWrite(Message),
}

impl Ask {
    /// This request, as part of the call that `context` describes.
    pub(crate) fn within(self, context: &ToolContext) -> Self {
        Self::ForCall(context.call_key().clone(), self.into())
    }
}

/// `message` as one line.
pub(crate) fn line(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message).unwrap_or_default().into()
}

/// An answer that consists of `message` alone.
pub(crate) fn one(message: impl Serialize) -> Answer {
    stream::iter([Ok(line(&message))]).boxed()
}
