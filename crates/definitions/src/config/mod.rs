//! The configuration's sections. A new key is a field of one of these structs, and nothing more.

mod confinement;
mod injection;
mod messages;
mod tools;
mod workspaces;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_admission::LedgerConfig;
pub use cheliped_budget::{Budgets, Cap, Caps, Spender};
use cheliped_heartbeat::HeartbeatConfig;
use cheliped_sessions::{AgentId, Binding, SessionConfig};
use cheliped_store::Clock;
use cheliped_types::{
    FastMode, ModelRef, Sampling, Skill, ThinkingLevel, ToolPolicy, is_default, record,
};
use cheliped_worker::WorkerConfig;
use jiff::tz::TimeZone;

pub use self::confinement::{
    AgentSandbox, LoopDetection, ModelPolicy, SandboxMode, SandboxTools, ToolRules,
};
pub use self::injection::{ContextInjection, NoteLimits, SkillsLimits};
pub use self::messages::{
    AccessGroup, CommandsConfig, GroupChatConfig, Identity, InboundConfig, MessagesConfig, Native,
    Permission, SilentReply, Unmentioned, VisibleReplies,
};
pub use self::tools::{
    AgentToAgent, CrossContext, MessageToolConfig, SessionToolsConfig, SessionVisibility,
    SubagentTools, ToolsConfig,
};

/// How a gateway behaves. Each field but the last two is a section of the configuration file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct GatewayConfig {
    /// The agents and their defaults.
    pub agents: AgentsConfig,
    /// The rules for which agent answers which chats. Without any, the default agent answers.
    pub bindings: Vec<Binding>,
    /// How sessions are named, reset and pruned.
    pub session: SessionConfig,
    /// How messages are queued and answered.
    pub messages: MessagesConfig,
    /// Who the owners are.
    pub commands: CommandsConfig,
    /// Named lists of senders, which allowlists can refer to.
    pub access_groups: BTreeMap<String, AccessGroup>,
    /// The caps on spending. By default there are none.
    pub budgets: Budgets,
    /// Which tools agents may use.
    pub tools: ToolsConfig,
    /// How scheduled jobs are run.
    #[cfg(feature = "cron")]
    pub cron: cheliped_cron::CronConfig,
    /// If set, remote workers run the turns. By default turns run in this process.
    pub workers: Option<cheliped_remote::WorkersConfig>,
    /// The ledger's limits and timings. Its `sessions` is replaced by `session`, and its lanes
    /// `main` and `subagent` by the limits in `agents`.
    pub ledger: LedgerConfig,
    /// How turns are run. In a file, these are further keys of `agents.defaults`.
    pub worker: WorkerConfig,
}

record! {
    /// The `agents` section of the configuration.
    #[derive(Default)]
    pub struct AgentsConfig {} optional {
        /// The settings of every agent that does not have its own.
        defaults: AgentDefaults,
        /// The agents, by id. Without any there is one, `main`.
        entries: BTreeMap<AgentId, AgentConfig>,
    }

    /// The settings of every agent that does not have its own.
    #[derive(Default)]
    pub struct AgentDefaults {} optional {
        /// The agents' model. Defaults to the first model that a provider lists.
        #[serde(deserialize_with = "ModelConfig::short_or_long")]
        model: ModelConfig,
        /// The default agent's workspace. Another agent's is this path with `-<id>` added.
        workspace: Option<PathBuf>,
        /// How many seconds a run may take. Defaults to two days, and zero means no limit.
        timeout_seconds: Option<u64>,
        /// The largest attachment, in MiB. The default is 20.
        media_max_mb: Option<f64>,
        /// How many runs a node executes at once. Defaults to four for each CPU, and at least 8.
        max_concurrent: Option<NonZeroUsize>,
        /// The limits on sub-agents.
        subagents: SubagentsConfig,
        /// Where agents are told that they may stay silent. Defaults to nowhere.
        silent_reply: SilentReply,
        /// Every agent's heartbeat, unless some have their own. By default there are no ticks.
        heartbeat: Option<HeartbeatConfig>,
        /// What guests can use besides their own folders. Defaults to nothing.
        guests: GuestsConfig,
        /// The IANA zone in which agents are told the time. Defaults to the sessions' zone.
        user_timezone: Option<String>,
        /// The names of the only skills that agents are offered. The default is all skills.
        skills: Option<Vec<String>>,
        /// Whether the workspace's files go into the system prompt. Defaults to `always`.
        context_injection: Option<ContextInjection>,
        /// How much of a note a call shows.
        context_limits: NoteLimits,
        /// Which sessions are sandboxed. Defaults to none.
        sandbox: AgentSandbox,
        /// The models that people may choose. Defaults to any.
        model_policy: ModelPolicy,
    }

    /// One agent's settings. An absent setting comes from [`AgentDefaults`], if that has one.
    #[derive(Default)]
    pub struct AgentConfig {} optional {
        /// If true, the agent answers when none is named, as a sole agent does. Defaults to false.
        #[serde(rename = "default")]
        is_default: bool,
        /// The agent's display name.
        name: Option<String>,
        /// The agent's model. Defaults to `agents.defaults.model`.
        #[serde(deserialize_with = "ModelConfig::short_or_long")]
        model: ModelConfig,
        /// The folder in which the agent's tools work. By default it follows from the general one.
        workspace: Option<PathBuf>,
        /// How much the agent's models reason, unless a session or a request says otherwise.
        thinking_default: Option<ThinkingLevel>,
        /// Whether the agent pays for a faster tier, unless a session or a request says otherwise.
        fast_mode_default: Option<FastMode>,
        /// Text that says who the agent is, in place of the system prompt's standard role.
        instructions: Option<String>,
        /// Skills to keep in the workspace's `.skills` folder, in place of those that are there.
        provided_skills: Option<Vec<Skill>>,
        /// The names of the only skills that this agent is offered, in place of the general list.
        skills: Option<Vec<String>>,
        /// Whether the workspace's files go into this agent's system prompt.
        context_injection: Option<ContextInjection>,
        /// The most characters of one workspace file in this agent's system prompt.
        bootstrap_max_chars: Option<usize>,
        /// The most characters of all of those files together.
        bootstrap_total_max_chars: Option<usize>,
        /// How much of a note a call of this agent's shows.
        context_limits: NoteLimits,
        /// How long this agent's list of skills may be.
        skills_limits: SkillsLimits,
        /// Which of this agent's sessions are sandboxed.
        sandbox: AgentSandbox,
        /// The models that people may choose for this agent.
        model_policy: Option<ModelPolicy>,
        /// The rules for some of this agent's turns. In a file, these keys stand in its `tools`.
        #[serde(skip)]
        tool_rules: ToolRules,
        /// The sampling settings of this agent's replies, which outrank those of its models.
        params: Sampling,
        /// Narrows the tools that the agent may use. A `profile` here replaces the general one.
        tools: ToolPolicy,
        /// The agent's own settings for sub-agents.
        subagents: AgentSubagents,
        /// What the agent is called in chats.
        identity: Identity,
        /// How rooms address the agent and see its replies. Defaults to `messages.groupChat`.
        group_chat: GroupChatConfig,
        /// The agent's heartbeat. If any agent has one, only the agents that do get ticks.
        heartbeat: Option<HeartbeatConfig>,
        /// What the agent's guests can use. Defaults to `agents.defaults.guests`.
        guests: Option<GuestsConfig>,
    }

    /// What an agent's guests can use besides their own folders. A guest is any sender who has
    /// access and is not an owner.
    #[derive(Default)]
    pub struct GuestsConfig {} optional {
        /// If true, every sender with access has an owner's conversation, files and tools, but
        /// cannot decide on approvals. Defaults to false.
        trusted: bool,
        /// The files and folders that guests may read. Defaults to none.
        readable: Vec<PathBuf>,
        /// The MCP servers and other tool sources that guests may use, with the owner's
        /// credentials. Defaults to none.
        mcp_servers: Vec<String>,
    }

    /// One agent's settings for sub-agents.
    #[derive(Default)]
    pub struct AgentSubagents {} optional {
        /// The other agents that this one may start. Defaults to the list in [`SubagentsConfig`].
        allow_agents: Option<Vec<String>>,
    }

    /// An agent's choice of model. In a file, `"provider/model"` is short for `{primary: ...}`.
    #[derive(Default)]
    pub struct ModelConfig {} optional {
        /// The model to ask first.
        primary: Option<ModelRef>,
        /// The models to try next, in order. An agent with its own `primary` inherits none.
        fallbacks: Option<Vec<ModelRef>>,
    }

    /// The limits on sub-agents.
    #[derive(Default)]
    pub struct SubagentsConfig {} optional {
        /// How many runs of the lane `subagent` a node executes at once. The default is 8.
        max_concurrent: Option<NonZeroUsize>,
        /// How deep sub-agents may nest. Defaults to 5, which is also the most.
        max_spawn_depth: Option<NonZeroUsize>,
        /// How many tasks a session may have at work. The default is 5, and the most 20.
        max_children_per_agent: Option<NonZeroUsize>,
        /// How many seconds a sub-agent's run may take. Absent or zero means the limit of any run.
        run_timeout_seconds: Option<u64>,
        /// Minutes until an ended sub-agent's session is archived. Defaults to 60; zero is never.
        archive_after_minutes: Option<u32>,
        /// The sub-agents' model. Defaults to the model of the run that starts one.
        #[serde(deserialize_with = "ModelConfig::short_or_long")]
        model: ModelConfig,
        /// How much sub-agents reason. Defaults to the level of the run that starts one.
        thinking: Option<ThinkingLevel>,
        /// The other agents that an agent may start, or `*` for any. Defaults to none.
        allow_agents: Vec<String>,
    }
}

impl GatewayConfig {
    /// The zone in which agents are told the time.
    pub fn user_zone(&self) -> TimeZone {
        let named = self.agents.defaults.user_timezone.as_deref();
        named
            .and_then(|name| TimeZone::get(name.trim()).ok())
            .unwrap_or_else(|| self.session.time_zone.clone())
    }

    /// The ledger's settings, with the lanes and the session rules that other sections give.
    pub fn resolved_ledger(&self, clock: Arc<dyn Clock>) -> LedgerConfig {
        let defaults = &self.agents.defaults;
        let for_this_machine =
            || std::thread::available_parallelism().map_or(8, |cpus| (4 * cpus.get()).max(8));
        let main = defaults.max_concurrent.map_or_else(for_this_machine, NonZeroUsize::get);
        let subagent = defaults.subagents.max_concurrent.map_or(8, NonZeroUsize::get);
        let mut ledger = self.ledger.clone();
        ledger.lanes.extend([("main".into(), main), ("subagent".into(), subagent)]);
        #[cfg(feature = "cron")]
        ledger.lanes.extend(self.cron.max_concurrent_runs.map(|most| ("cron".into(), most)));
        ledger.sessions = self.session.clone();
        ledger.clock = clock;
        ledger
    }
}

impl SubagentsConfig {
    /// How deep sub-agents may nest.
    pub fn depth(&self) -> usize {
        self.max_spawn_depth.map_or(5, |depth| depth.get().min(5))
    }

    /// How many tasks a session may have at work.
    pub fn children(&self) -> usize {
        self.max_children_per_agent.map_or(5, |children| children.get().min(20))
    }
}

impl ModelConfig {
    /// Not an untagged enum, which would hide where in the object a mistake is.
    fn short_or_long<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        use serde::de::{Deserialize, Error, MapAccess, Visitor, value::MapAccessDeserializer};

        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = ModelConfig;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("\"provider/model\", or an object with `primary`")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<ModelConfig, E> {
                Ok(ModelConfig::new().primary(text.parse::<ModelRef>().map_err(E::custom)?))
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<ModelConfig, M::Error> {
                ModelConfig::deserialize(MapAccessDeserializer::new(map))
            }
        }
        input.deserialize_any(Either)
    }
}
