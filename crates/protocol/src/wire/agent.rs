//! `agent`, `agent.wait` and the `agent` event.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Content, RunStatus, Upload};
use crate::{Bootstrap, PromptMode, Provenance, ThinkingLevel, Timestamp, is_default};

params_record! {
    /// Parameters of `agent`. It answers twice: when the run is stored, and when it has ended.
    pub struct AgentParams {
        /// The text. `/new` or `/reset` at its start resets the session first.
        message: String,
        /// Becomes the run's id. Sending it again reports on the run instead of repeating it.
        idempotency_key: String,
    } optional {
        /// The agent. With no other selector, the run goes to its main session.
        agent_id: Option<String>,
        /// The session.
        session_key: Option<String>,
        /// Finds the session by its conversation's id, or names a new conversation.
        session_id: Option<String>,
        /// Refuses to run in any other conversation. Backend clients only.
        expected_existing_session_id: Option<String>,
        /// A label for the session.
        label: Option<String>,
        /// Images for the model.
        attachments: Vec<Upload>,
        /// Another provider, for this run. Needs the admin scope.
        provider: Option<String>,
        /// Another model, for this run. Needs the admin scope.
        model: Option<String>,
        /// How much the model should reason in this run.
        thinking: Option<ThinkingLevel>,
        /// How many seconds the run may take once it has started. Zero means for ever.
        timeout: Option<u64>,
        /// The lane whose limit the run counts against.
        lane: Option<String>,
        /// An absolute folder for tools to work in. Refused on the wire.
        cwd: Option<PathBuf>,
        /// The sampling settings of this run. Only a caller in the gateway's process can set them.
        #[serde(skip)]
        sampling: crate::Sampling,
        /// A bare model call that leaves no trace in the session.
        model_run: bool,
        /// How much of the system prompt to send. `none` needs `modelRun`.
        prompt_mode: PromptMode,
        /// Text added to the system prompt for this run.
        extra_system_prompt: Option<String>,
        /// Marks the run as automation, which does not keep a session fresh.
        bootstrap_context_run_kind: RunKind,
        /// Results of background work, for the model to read. They mark the run as automation.
        internal_events: Vec<InternalEvent>,
        /// Where the message came from.
        input_provenance: Option<Provenance>,
        /// Keeps the message, but not the answer, out of the conversation. Backend clients only.
        suppress_prompt_persistence: bool,
        /// `internal` keeps the whole run out of the session. Backend clients only.
        session_effects: SessionEffects,
        /// The channel that the message belongs to.
        channel: Option<String>,
        /// The chat on that channel, or a session key.
        to: Option<String>,
        /// Our account on that channel.
        account_id: Option<String>,
        /// The thread in that chat.
        #[serde(deserialize_with = "string_or_number")]
        thread_id: Option<String>,
        /// The group. It counts only if the session's key names the same one.
        group_id: Option<String>,
        /// The group's channel name.
        group_channel: Option<String>,
        /// The group's workspace or server.
        group_space: Option<String>,
        /// Also send the reply to a channel.
        deliver: bool,
        /// Runs even if the reply cannot be sent. The default is true only for a main session.
        best_effort_deliver: Option<bool>,
        /// The channel for the reply.
        reply_channel: Option<String>,
        /// The chat for the reply.
        reply_to: Option<String>,
        /// The account for the reply.
        reply_account_id: Option<String>,
        /// `lightweight` keeps the workspace's files out of the system prompt.
        bootstrap_context_mode: Bootstrap,
        /// With `deliver`, `message_tool_only` sends the chat only a failure.
        source_reply_delivery_mode: Option<String>,
        /// Withholds the `message` tool from this run.
        disable_message_tool: bool,
        /// A hint, ignored.
        cleanup_bundle_mcp_on_run_end: bool,
        /// A hint, ignored.
        voice_wake_trigger: Option<String>,
        /// A hint, ignored.
        acp_turn_source: Option<String>,
    }

    /// Parameters of `agent.wait`.
    pub struct AgentWaitParams {
        /// A run of `agent` or `chat.send`.
        run_id: String,
    } optional {
        /// How long to wait. The default is 30 seconds. Giving up does not harm the run.
        timeout_ms: Option<u64>,
    }
}

schema_record! {
    /// The result of a piece of background work.
    pub struct InternalEvent {
        /// What the work was.
        task_label: String,
        /// How the work ended.
        status: String,
        /// What the work gave.
        result: String,
    } optional {
        /// What the agent should do about it.
        reply_instruction: Option<String>,
    }

    /// Either response to `agent`.
    pub struct AgentResponse {
        /// The run.
        run_id: String,
        /// `accepted` or `in_flight`, or how it ended.
        status: RunStatus,
    } optional {
        /// The run's session.
        session_key: Option<String>,
        /// The run's agent.
        agent_id: Option<String>,
        /// When the run was stored.
        accepted_at: Option<Timestamp>,
        /// `completed` or `aborted`.
        summary: Option<String>,
        /// What stopped the run.
        stop_reason: Option<String>,
        /// `queue` if it was stopped before it started.
        timeout_phase: Option<String>,
        /// For a stopped run, whether it had started.
        provider_started: Option<bool>,
        /// The answer.
        result: Option<AgentResult>,
    }

    /// The answer of an `agent` run.
    pub struct AgentResult {
        /// The reply's messages.
        payloads: Vec<Payload>,
        /// How the answer came about.
        meta: RunMeta,
    } optional {
        /// What became of a request to deliver it.
        delivery_status: Option<DeliveryStatus>,
    }

    /// One message of a reply.
    pub struct Payload {
        /// The message's text.
        text: String,
        /// The message's file, or null.
        media_url: Option<String>,
    } optional {
        /// Whether the message reports a failure.
        is_error: bool,
    }

    /// How an answer came about.
    pub struct RunMeta {
        /// The time from the run's start to its end.
        duration_ms: u64,
        /// Whether the run was stopped.
        aborted: bool = false,
        /// Who answered.
        agent_meta: AgentMeta,
    }

    /// Who answered.
    #[derive(Default)]
    pub struct AgentMeta {} optional {
        /// The conversation.
        session_id: Option<String>,
        /// The provider.
        provider: Option<String>,
        /// The model.
        model: Option<String>,
        /// The sum over the run's model calls.
        usage: Option<RunUsage>,
    }

    /// Tokens that a run used.
    pub struct RunUsage {
        /// Prompt tokens, apart from cached ones.
        input: u64,
        /// Generated tokens.
        output: u64,
        /// All tokens.
        total: u64,
    } optional {
        /// What the tokens cost in US dollars, if the models' prices are known.
        cost_usd: f64,
    }

    /// What became of a request to deliver a reply.
    pub struct DeliveryStatus {
        /// Always true.
        requested: bool = true,
        /// Whether a send was tried.
        attempted: bool = false,
        /// `sent`, `suppressed`, `queued`, `partial_failed` or `failed`.
        status: String,
        /// Whether the channel took the reply.
        succeeded: bool = false,
    } optional {
        /// Why the reply was not delivered, for programs.
        reason: Option<String>,
        /// Why the reply was not delivered, for people.
        error_message: Option<String>,
        /// How many messages are known to have arrived.
        result_count: Option<usize>,
    }

    /// The result of `agent.wait`.
    pub struct AgentWaitResult {
        /// The run.
        run_id: String,
        /// How the run ended. Without `endedAt`, `timeout` and `pending` mean that the wait did.
        status: RunStatus,
    } optional {
        /// When the run started.
        started_at: Option<Timestamp>,
        /// When the run ended.
        ended_at: Option<Timestamp>,
        /// Why the run has no answer.
        error: Option<String>,
        /// What stopped the run.
        stop_reason: Option<String>,
    }

    /// Progress of a run, step by step.
    pub struct AgentEvent {
        /// The run.
        run_id: String,
        /// The run's session.
        session_key: String,
        /// The run's agent.
        agent_id: String,
        /// Rises within the run. `chat` events share the count.
        seq: u64,
        /// When the step happened.
        ts: Timestamp,
        /// What happened.
        #[serde(flatten)]
        step: AgentStep,
    }

    /// A piece of the answer.
    pub struct AssistantText {
        /// All of it so far.
        text: String,
        /// What this event adds.
        delta: String,
    } optional {
        /// Whether this event starts the answer anew.
        replace: bool,
    }

    /// The start or the end of a run.
    pub struct Lifecycle {
        /// `start`, `end` or `error`.
        phase: Phase,
    } optional {
        /// When the run started.
        started_at: Option<Timestamp>,
        /// When the run ended.
        ended_at: Option<Timestamp>,
        /// Whether the run was stopped.
        aborted: Option<bool>,
        /// Why the run ended.
        stop_reason: Option<String>,
        /// Why the run failed.
        error: Option<String>,
    }

    /// The start or the result of a tool call.
    pub struct ToolStep {
        /// `start` or `result`.
        phase: Phase,
        /// The tool.
        name: String,
        /// The call.
        tool_call_id: String,
    } optional {
        /// The call's arguments.
        args: Option<Value>,
        /// Whether the call failed.
        is_error: Option<bool>,
        /// What the call returned.
        result: Option<ToolOutput>,
    }

    /// What a tool call returned.
    pub struct ToolOutput {
        /// The text that the model is shown.
        content: Content,
    }
}

/// What an [`AgentEvent`] reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "stream", content = "data", rename_all = "camelCase")]
#[non_exhaustive]
pub enum AgentStep {
    /// The run starts or ends.
    Lifecycle(Lifecycle),
    /// More of the answer.
    Assistant(AssistantText),
    /// A tool call. Sent only to the run's caller, if it has the `tool-events` capability.
    Tool(ToolStep),
    /// A file for the user is ready, and will be part of the reply.
    #[serde(rename = "file-uploaded")]
    FileUploaded(super::MediaInfo),
    /// Why the run takes longer: a retry, another model, or a compaction.
    #[non_exhaustive]
    Notice {
        /// For people.
        text: String,
    },
}

impl AgentStep {
    /// A notice that says `text`.
    pub fn notice(text: impl Into<String>) -> Self {
        Self::Notice { text: text.into() }
    }
}

words! {
    /// A point in the life of a run or a tool call.
    #[derive(JsonSchema)]
    pub enum Phase {
        /// The run or the tool call begins.
        Start = "start",
        /// The tool call is over.
        Result = "result",
        /// The run is over.
        End = "end",
        /// The run has failed.
        Error = "error",
    }

    /// Who is behind a run.
    #[derive(Default, JsonSchema)]
    pub enum RunKind {
        /// A person or a script.
        #[default]
        Default = "default",
        /// A heartbeat.
        Heartbeat = "heartbeat",
        /// A scheduled job.
        Cron = "cron",
    }

    /// Whether a run shows in its session.
    #[derive(Default, JsonSchema)]
    pub enum SessionEffects {
        /// The run shows in its session.
        #[default]
        Visible = "visible",
        /// The run changes no entry, stays out of history and sends no `chat` events.
        Internal = "internal",
    }
}

fn string_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(serde::de::Error::custom("expected a string or a number")),
    }
}
