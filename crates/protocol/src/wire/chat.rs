//! `chat.send`, `chat.abort` and the `chat` event.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::ChatMessage;
use crate::{FastMode, Provenance, QueueMode, ThinkingLevel, Timestamp, is_default};

params_record! {
    /// Parameters of `chat.send`.
    pub struct ChatSendParams {
        /// The session. `x` is short for `agent:<default agent>:x`.
        session_key: String,
        /// The text, or a command such as `/new`.
        message: String,
        /// Becomes the run's id. Sending it again reports on the run instead of repeating it.
        idempotency_key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// How much the model should reason in this turn.
        thinking: Option<ThinkingLevel>,
        /// What to do if the session is busy.
        queue_mode: Option<QueueMode>,
        /// Files for the model.
        attachments: Vec<Upload>,
        /// How long the run may take once it has started. Zero means for ever.
        timeout_ms: Option<u64>,
        /// Treats a message that looks like a command as text.
        suppress_command_interpretation: bool,
        /// Where the message came from. Needs the admin scope.
        system_input_provenance: Option<Provenance>,
        /// The channel that the message came by. Needs the admin scope.
        originating_channel: Option<String>,
        /// The chat on that channel. Needs the admin scope.
        originating_to: Option<String>,
        /// Our account on that channel. Needs the admin scope.
        originating_account_id: Option<String>,
        /// The thread in that chat. Needs the admin scope.
        originating_thread_id: Option<String>,
        /// Also send the reply to the session's channel, if it has one that is running.
        deliver: bool,
        /// A hint, ignored.
        session_id: Option<String>,
        /// A hint, ignored.
        reply_to_id: Option<String>,
        /// Whether to pay for a faster tier in this turn.
        fast_mode: Option<FastMode>,
        /// A hint, ignored.
        fast_auto_on_seconds: Option<u64>,
    }

    /// Parameters of `chat.abort`.
    pub struct ChatAbortParams {
        /// The session.
        session_key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// The run to abort. Absent means all of the session's runs.
        run_id: Option<String>,
        /// A hint, ignored: there are no side runs.
        preserve_side_runs: bool,
    }
}

schema_record! {
    /// A file sent with a message.
    #[derive(Default)]
    pub struct Upload {} optional {
        /// The file's bytes. An upload without any is dropped.
        content: Option<UploadContent>,
        /// The file's media type. What the bytes show outranks it.
        #[serde(deserialize_with = "label")]
        mime_type: Option<String>,
        /// The file's name.
        #[serde(deserialize_with = "label")]
        file_name: Option<String>,
    }

    /// How a run stands, in answer to the request that started it or to a repeat of it.
    pub struct ChatAck {
        /// The run.
        run_id: String,
        /// `started` the first time, then `in_flight`, then how it ended.
        status: RunStatus,
    } optional {
        /// `aborted`, if it was.
        summary: Option<String>,
        /// Why the reply goes to no chat, although `deliver` was set.
        delivery_error: Option<String>,
        /// What stopped the run.
        stop_reason: Option<String>,
        /// When the run ended.
        ended_at: Option<Timestamp>,
    }

    /// The result of `chat.abort`.
    pub struct Aborted {
        /// Always true.
        ok: bool = true,
        /// Whether any run was stopped.
        aborted: bool = false,
        /// The runs that were stopped.
        run_ids: Vec<String>,
    }

    /// Progress of a run, as a chat window shows it.
    pub struct ChatEvent {
        /// The run.
        run_id: String,
        /// The run's session.
        session_key: String,
        /// The run's agent.
        agent_id: String,
        /// Rises within the run. `agent` events share the count.
        seq: u64,
        /// A piece of text, or the run's one ending.
        state: ChatState,
    } optional {
        /// All of the answer so far.
        message: Option<ChatMessage>,
        /// The text that this delta adds.
        delta_text: Option<String>,
        /// Whether this delta starts the answer anew.
        replace: bool,
        /// Why the run ended.
        stop_reason: Option<String>,
        /// Why the run failed.
        error_message: Option<String>,
        /// The class of that failure.
        error_kind: Option<ChatErrorKind>,
    }
}

/// The bytes of an [`Upload`], in the forms in which clients send them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected base64 text or an array of bytes")]
#[non_exhaustive]
pub enum UploadContent {
    /// Base64, bare or as a data URL.
    Base64(String),
    /// An array of bytes.
    Bytes(Vec<u8>),
    /// A Node.js `Buffer`.
    Buffer {
        /// The file's bytes.
        data: Vec<u8>,
    },
}

/// The result of `chat.send`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ChatSendResult {
    /// The message is stored.
    Run(ChatAck),
    /// The message was a stop command.
    Stopped(Aborted),
}

words! {
    /// How a run stands.
    #[derive(JsonSchema)]
    pub enum RunStatus {
        /// `chat.send` has stored it.
        Started = "started",
        /// `agent` has stored it.
        Accepted = "accepted",
        /// The run was stored earlier and has not ended.
        InFlight = "in_flight",
        /// The run waits for its turn.
        Pending = "pending",
        /// The run has an answer.
        Ok = "ok",
        /// The run failed.
        Error = "error",
        /// The run was aborted or ran out of time; or the wait for it did.
        Timeout = "timeout",
    }

    /// What a [`ChatEvent`] reports.
    #[derive(JsonSchema)]
    pub enum ChatState {
        /// More text.
        Delta = "delta",
        /// The run has its answer. A run that was merged into another carries no message.
        Final = "final",
        /// The run was stopped.
        Aborted = "aborted",
        /// The run failed.
        Error = "error",
    }

    /// The class of a failed chat run.
    #[derive(JsonSchema)]
    pub enum ChatErrorKind {
        /// The provider declined.
        Refusal = "refusal",
        /// Time ran out.
        Timeout = "timeout",
        /// Too many requests.
        RateLimit = "rate_limit",
        /// The conversation does not fit the model.
        ContextLength = "context_length",
        /// Anything else.
        Unknown = "unknown",
    }
}

/// A label that is not a string counts as absent.
fn label<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_str().map(str::to_owned))
}
