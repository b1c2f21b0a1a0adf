//! What a remote worker and its gateway say to each other. It is no public interface: both sides
//! must speak the same [`VERSION`].
#![allow(missing_docs, clippy::exhaustive_enums, clippy::exhaustive_structs, reason = "see above")]

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use cheliped_types::{
    ApprovalRequest, Lease, Message, ToolCall, ToolResult, TurnEvent, TurnOutcome, Usage,
};
use serde::{Deserialize, Serialize};

use crate::prompt::Carried;
use crate::{
    LoginStep, ModelInfo, ModelRequest, OutputFile, ToolSpec, Turn, TurnStart, WorkerConfig,
};

pub const VERSION: u32 = 2;

/// A message of the job stream.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Signal {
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
pub struct Claim {
    pub job: String,
    pub worker: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub lease: Lease,
    pub token: String,
    pub turn: Turn,
    /// How many steps the run has recorded.
    pub steps: u32,
    pub status_ms: u64,
    /// How long the lease lasts, unless a status extends it.
    pub good_for_ms: u64,
    pub setup: Setup,
}

/// What a gateway lends to its workers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub(crate) config: WorkerConfig,
    /// Each provider's number of keys, and its models.
    pub(crate) providers: BTreeMap<String, (usize, Vec<ModelInfo>)>,
    /// Each with the plugin that it came from.
    pub(crate) tools: Vec<(ToolSpec, String)>,
    pub(crate) host_tools: Vec<ToolSpec>,
    pub(crate) sources: Vec<String>,
    pub(crate) has_hooks: bool,
    pub(crate) carried: Carried,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Response {
    pub lease: Lease,
    pub post: Post,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Post {
    /// The worker is alive. The answer says how long the lease lasts, in milliseconds.
    Status,
    Events(Vec<TurnEvent>),
    /// The step that follows the first `after`, so that a repeat is known as one.
    Step {
        after: u32,
        messages: Vec<Message>,
    },
    /// `None` gives the attempt up.
    Done(Option<Box<TurnOutcome>>),
    Notice(String),
    Ask(Box<Ask>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    Transcript(Range<u64>),
    HasSteering,
    TakeSteering,
    Blob(String),
    PutFile(OutputFile),
    HostTool(ToolCall),
    StartTask(ToolCall),
    Approval(ApprovalRequest),
    Models,
    Reserve(crate::Estimate),
    Settle { call: u32, used: Usage },
    Model { provider: String, key: usize, request: Box<ModelRequest> },
    Review { tool: String, args: String },
    Tool { tool: String, args: String },
    Toolset { source: String },
    SourceTool { source: String, tool: String, args: String },
    Login { source: String, step: LoginStep },
    BeforeTurn(TurnStart),
    AfterTurn(TurnOutcome),
    BeforeTool(ToolCall),
    AfterTool(ToolCall, ToolResult),
    BeforeWrite(Message),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Blob(#[serde(with = "super::base64_bytes")] pub(super) Bytes);

/// `message` as one line.
pub fn line(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message).unwrap_or_default().into()
}
