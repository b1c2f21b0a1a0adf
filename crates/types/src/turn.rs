//! What a worker is asked to do, and what it reports. All of it can cross a network.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Attachment, Failure, FastMode, Message, ModelRef, ReplyPayload, RunContext, Sampling,
    ThinkingLevel, Timestamp, ToolCall, ToolChoice, ToolPolicy, ToolResult, Usage, is_default,
};

record! {
    /// How to run a turn. What a request leaves open, the gateway fills in from the session and
    /// the agent when the turn starts.
    #[derive(Default)]
    pub struct TurnSpec {} optional {
        /// The model to ask. Defaults to the session's model, and then the agent's.
        model: Option<ModelRef>,
        /// The models to ask, in order, if `model` fails. In a request, this replaces the agent's
        /// list.
        fallbacks: Option<Vec<ModelRef>>,
        /// How much the model should reason. Each model gets the nearest level that it has.
        thinking: Option<ThinkingLevel>,
        /// Whether to pay for the provider's faster tier. Defaults to the session's setting, and
        /// then the agent's.
        fast: Option<FastMode>,
        /// The sampling settings of the turn's replies, which outrank those of its model.
        sampling: Sampling,
        /// Whether the turn has to begin with a tool call. By default the model decides.
        tool_choice: ToolChoice,
        /// The JSON Schema, as text, that the turn's answer has to fit. By default any text does.
        output_schema: Option<String>,
        /// Fields to add to the body of each request for a reply, in the provider's own format.
        extra_body: serde_json::Map<String, serde_json::Value>,
        /// The application's own value. Whatever follows from the turn inherits it.
        context: RunContext,
        /// If true, the turn's API keys are its agent's own, so their failures put no other turn's
        /// keys on cooldown. Defaults to false.
        has_own_keys: bool,
        /// What the turn is for. Defaults to [`Task::Reply`].
        task: Task,
        /// Text that says who the agent is, in place of the system prompt's standard role.
        identity: Option<String>,
        /// Which of the workspace's files the system prompt includes. Defaults to all of them.
        bootstrap: Bootstrap,
        /// The skills to keep in the workspace's `.skills`, in place of those that are there.
        skills: Option<Vec<Skill>>,
        /// The names of the only skills that the system prompt lists. The default is all skills.
        allowed_skills: Option<Vec<String>>,
        /// How much of its files, skills and notes the turn is shown. Defaults to the worker's limits.
        limits: ContextLimits,
        /// If present, the turn is kept from skills' keys, and has this much of the workspace. By
        /// default an owner's turn has both.
        sandbox: Option<WorkspaceAccess>,
        /// If true, the turn fails once it keeps making the same calls with the same results.
        /// Defaults to false.
        stops_loops: bool,
        /// The job that the turn's spending counts against, besides its agent.
        job: Option<String>,
        /// How much of the standard system prompt the turn gets. Defaults to all of it.
        prompt_mode: PromptMode,
        /// Text added to the system prompt for this turn alone.
        extra_system_prompt: Option<String>,
        /// If true, the turn is a bare model call, without the earlier conversation and without
        /// tools. Defaults to false.
        one_shot: bool,
        /// The folder in which tools work. Defaults to the agent's workspace.
        workspace: Option<PathBuf>,
        /// The layers of the tool policy. A request's are added to those of its agent.
        tools: Vec<ToolPolicy>,
        /// Tools that the turn's client executes. They outrank any other of their names, and no
        /// policy applies to them.
        client_tools: Vec<crate::ClientTool>,
        /// Files that go out with the reply, such as those that a background task made.
        files: Vec<Attachment>,
        /// If true, nobody waits for the answer: an empty answer counts as silence, and a rate
        /// limit that the turn meets does not put the API key on cooldown for attended turns.
        /// Defaults to false.
        unattended: bool,
        /// If true, the turn must not go to an outside runtime, which would ignore `tools`.
        /// Defaults to false.
        needs_policy: bool,
        /// The folders outside their own that a guest may read.
        shared_folders: Vec<PathBuf>,
        /// The names of the tool sources, such as MCP servers, that a guest may use.
        shared_sources: Vec<String>,
        /// A key shared by the turns that share a provider's prompt cache. By default, the turns of
        /// one session do.
        cache_key: Option<String>,
    }

    /// Limits on what a turn is shown, in characters.
    #[derive(Default, Copy)]
    pub struct ContextLimits {} optional {
        /// For one of the workspace's files in the system prompt.
        bootstrap_max_chars: Option<usize>,
        /// For all of those files together.
        bootstrap_total_max_chars: Option<usize>,
        /// For the list of skills.
        max_skills_prompt_chars: Option<usize>,
        /// For a result of `memory_get`.
        memory_get_max_chars: Option<usize>,
    }

    /// A skill that comes with a turn.
    pub struct Skill {
        /// The name of the skill's folder: letters, digits, `.`, `_` and `-`.
        name: String,
        /// The text of the skill's `SKILL.md`.
        content: String,
    }

    /// How a worker left a turn.
    pub struct TurnOutcome {
        /// Why the worker stopped.
        status: TurnStatus,
    } optional {
        /// The last messages, which are not yet recorded and are stored together with the run's
        /// ending.
        messages: Vec<Message>,
        /// The answer, or as much of it as there was.
        reply: Vec<ReplyPayload>,
        /// The model that was asked last.
        model: Option<ModelRef>,
        /// The total usage of the run's model calls.
        usage: Usage,
        /// How many times the conversation was compacted.
        compactions: u32,
    }
}

/// What a turn is for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Task {
    /// Answers the turn's input. This is the default.
    #[default]
    Reply,
    /// Summarizes the older part of the conversation, following these instructions, which may be
    /// empty.
    Compact(String),
    /// Lets the model save what matters of the earlier conversation at these transcript positions.
    Flush(std::ops::Range<u64>),
    /// Runs this one tool call, without a model.
    Call(ToolCall),
    /// Answers with this text, without a model.
    Say(String),
}

/// Why a worker left a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum TurnStatus {
    /// The model answered.
    Completed,
    /// The turn cannot be completed.
    Failed(Failure),
    /// The worker was told to stop.
    Cancelled,
    /// A stored tool call waits for approval, or for its deferred result. The turn is to go on when
    /// it is woken, or else at this time.
    Parked(Timestamp),
    /// The turn's models are unavailable. It is to go on after this pause.
    Postponed(Duration),
}

/// Progress of a turn, for whoever is watching. Events may be lost; the transcript is the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum TurnEvent {
    /// The text that follows is that of the first response at or after this position of the
    /// transcript.
    Position(u64),
    /// A model call begins, and its text replaces what has been streamed so far.
    ResponseStarted,
    /// More text of the current response.
    Text(String),
    /// A tool call is stored and about to run.
    ToolStarted(ToolCall),
    /// A tool call's result is stored.
    ToolFinished(ToolResult),
    /// Why the turn takes longer: a retry, another model, or a compaction.
    Notice(String),
}

words! {
    /// How much of the standard system prompt a turn gets.
    #[derive(Default, JsonSchema)]
    pub enum PromptMode {
        /// The whole system prompt. This is the default.
        #[default]
        Full = "full",
        /// Only the part that gives the agent's role.
        Minimal = "minimal",
        /// None of the standard system prompt.
        None = "none",
    }

    /// Which of the workspace's files a system prompt includes.
    #[derive(Default, JsonSchema)]
    pub enum Bootstrap {
        /// All of the workspace's prompt files. This is the default.
        #[default]
        Full = "full",
        /// None of the workspace's files.
        Lightweight = "lightweight",
    }

    /// How much of its agent's workspace a sandboxed turn has.
    #[derive(Default)]
    pub enum WorkspaceAccess {
        /// It works in a folder of its own, and reads the agent's role and skills. This is the default.
        #[default]
        None = "none",
        /// It works in a folder of its own, and reads all of the workspace.
        ReadOnly = "ro",
        /// It works in the workspace.
        ReadWrite = "rw",
    }

    /// What becomes of input that arrives while its session is busy.
    #[derive(Default, JsonSchema)]
    pub enum QueueMode {
        /// The input joins the running turn before its next model call, or else follows that turn.
        /// This is the default.
        #[default]
        Steer = "steer",
        /// The input gets a later turn of its own.
        Followup = "followup",
        /// The input shares one later turn with the input queued next to it.
        Collect = "collect",
        /// The input aborts what is running or queued, and goes next.
        Interrupt = "interrupt",
    }

    /// What gives way when a session's queue is full.
    #[derive(Default)]
    pub enum Overflow {
        /// The oldest input is dropped, and the next turn sees how it began.
        Summarize = "summarize",
        /// The oldest input is dropped.
        Old = "old",
        /// The new input is refused. This is the default.
        #[default]
        New = "new",
    }
}
