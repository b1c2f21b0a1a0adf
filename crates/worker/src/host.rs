use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_types::{
    ApprovalDecision, ApprovalRequest, Attachment, CallKey, CallState, CallStep, Failure, Message,
    ModelRef, Timestamp, ToolCall, TurnEvent, Usage,
};
use serde::{Deserialize, Serialize};

use crate::{MissingPrice, Notifier, OutputFile, ToolError, ToolOutput, ToolSpec};

/// All that a turn may ask of its gateway. One host serves one attempt at one run.
///
/// [`MemoryHost`](crate::MemoryHost) is a ready implementation.
///
/// # Errors
///
/// A [`HostError`] from any method ends the attempt, and [`Worker::run`](crate::Worker::run)
/// returns it.
#[async_trait]
pub trait Host: Send + Sync {
    /// The entries of the session's transcript whose positions are in `range`.
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError>;

    /// Adds `messages` to the transcript durably, all or none, and returns its new extent.
    async fn record(&self, messages: &[Message]) -> Result<Log, HostError>;

    /// Whether input waits to join the turn.
    async fn has_steering(&self) -> Result<bool, HostError>;

    /// Moves the input that waits to join the turn into the transcript, and returns its extent.
    async fn take_steering(&self) -> Result<Log, HostError>;

    /// The bytes of an attachment.
    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError>;

    /// Stores a file that a tool returned.
    async fn put_file(&self, file: &OutputFile) -> Result<Attachment, HostError>;

    /// The tools that the host runs itself.
    fn tools(&self) -> &[ToolSpec];

    /// Runs a call of one of the host's [`tools`](Self::tools).
    async fn call_tool(&self, call: &ToolCall) -> Result<ToolOutput, ToolError>;

    /// Starts a background task that runs `call`, and says so in words for the model.
    async fn start_task(&self, call: &ToolCall) -> Result<ToolOutput, ToolError>;

    /// How `request` stands, for the first stored call that has no result. Asks a person, unless
    /// one has been asked.
    async fn approval(&self, request: &ApprovalRequest) -> Result<Approval, HostError>;

    /// Takes `step` for each of `calls` durably, and returns how they [then](CallState::after) stand.
    /// A call is given by its key and its id, and is stored without a result.
    async fn advance(
        &self,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, HostError>;

    /// Reaches the turn's session, also after the turn.
    fn notifier(&self) -> Notifier;

    /// The models that the turn should use, best first. They change if its session's choice does.
    async fn models(&self) -> Result<Vec<ModelRef>, HostError>;

    /// Sets aside the most that a call can use, in every budget that applies. Safe to repeat.
    async fn reserve(&self, estimate: &Estimate) -> Result<Allowance, HostError>;

    /// Replaces the reservation of the call with the number `call` by what that call `used`.
    async fn settle(&self, call: u32, used: Usage) -> Result<(), HostError>;

    /// Reports progress. Never waits, and may lose the event.
    fn emit(&self, event: TurnEvent);
}

/// The most that one call of a model can use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The call's number within its attempt, from 1. It tells a repeated request from a new one.
    pub call: u32,
    /// The most tokens, and their cost if the model has a price.
    pub most: Usage,
    /// Present if the model has no price. A cap in dollars then denies the call.
    pub missing_price: Option<MissingPrice>,
}

/// A host's answer to a reservation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Allowance {
    /// No budget applies.
    Unlimited,
    /// The call may use what was asked for, and no more.
    Reserved,
    /// A budget has no room. The failure names it.
    Denied(Failure),
}

/// How a request for approval stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Approval {
    /// The call may run.
    Granted,
    /// The call may not run, for this reason.
    Refused(String),
    /// A person has decided, which is stored with the call's result.
    Decided(ApprovalDecision),
    /// Nobody has decided, and the request lapses at this time.
    Pending(Timestamp),
}

/// Why a host cannot serve a turn. It ends the attempt, and is never a model's failure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The run has ended, or another attempt has taken it over.
    #[error("the run's lease is lost")]
    Fenced,
    /// The host or its store cannot be reached.
    #[error("the host is unavailable: {0}")]
    Unavailable(Box<dyn std::error::Error + Send + Sync>),
}
