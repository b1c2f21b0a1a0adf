//! The configuration's sections. A new key is a field of one of these structs, and nothing more.

mod injection;
mod messages;
mod tools;
mod workspaces;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

pub use self::injection::ContextInjection;
pub use self::messages::{
    AccessGroup, CommandsConfig, GroupChatConfig, Identity, InboundConfig, MessagesConfig,
    Permission, SilentReply, VisibleReplies,
};
pub use self::tools::{
    AgentToAgent, CrossContext, MessageToolConfig, SessionToolsConfig, SessionVisibility,
    SubagentTools, ToolsConfig,
};
use cheliped_admission::LedgerConfig;
pub use cheliped_budget::{Budgets, Cap, Caps, Spender};
use cheliped_heartbeat::HeartbeatConfig;
use cheliped_sessions::{AgentId, Binding, SessionConfig};
use cheliped_types::{FastMode, ModelRef, Skill, ThinkingLevel, ToolPolicy, is_default, record};
use cheliped_worker::WorkerConfig;
use jiff::tz::TimeZone;

/// How a gateway behaves. All fields but the last two are the configuration file's sections of those names.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct GatewayConfig {
    /// The agents.
    pub agents: AgentsConfig,
    /// Which agent answers which chats.
    pub bindings: Vec<Binding>,
    /// How sessions are named, reset and pruned.
    pub session: SessionConfig,
    /// How messages are queued and answered.
    pub messages: MessagesConfig,
    /// Who the owners are.
    pub commands: CommandsConfig,
    /// Lists of senders, by name.
    pub access_groups: BTreeMap<String, AccessGroup>,
    /// The caps on spending.
    pub budgets: Budgets,
    /// Which tools agents may use.
    pub tools: ToolsConfig,
    /// How scheduled jobs are run.
    #[cfg(feature = "cron")]
    pub cron: cheliped_cron::CronConfig,
    /// Whether remote workers run the turns.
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
        /// What holds for every agent.
        defaults: AgentDefaults,
        /// The agents, by id. Without any there is one, `main`.
        entries: BTreeMap<AgentId, AgentConfig>,
    }

    /// What holds for every agent that does not say otherwise.
    #[derive(Default)]
    pub struct AgentDefaults {} optional {
        /// The model. The default is the first that a provider lists.
        #[serde(deserialize_with = "ModelConfig::short_or_long")]
        model: ModelConfig,
        /// The default agent's folder. Another agent's is this with `-<id>` added.
        workspace: Option<PathBuf>,
        /// How long a run may take. The default is two days, and zero is for ever.
        timeout_seconds: Option<u64>,
        /// The largest attachment, in MiB. The default is 20.
        media_max_mb: Option<f64>,
        /// How many runs a node executes at once. The default is four for each CPU, and at least 8.
        max_concurrent: Option<NonZeroUsize>,
        /// The limits on sub-agents.
        subagents: SubagentsConfig,
        /// Where it is told that it may stay silent.
        silent_reply: SilentReply,
        /// The heartbeat of every agent, unless some have their own. Without it there are no ticks.
        heartbeat: Option<HeartbeatConfig>,
        /// What guests reach besides their own folders.
        guests: GuestsConfig,
        /// The IANA zone in which agents are told the time. The default is that of sessions.
        user_timezone: Option<String>,
        /// The names of the only skills that agents are offered. The default is all skills.
        skills: Option<Vec<String>>,
        /// Whether the workspace's files go into the system prompt. The default is that they do.
        context_injection: Option<ContextInjection>,
    }

    /// One agent.
    #[derive(Default)]
    pub struct AgentConfig {} optional {
        /// Whether it answers when no agent is named. A sole agent always does.
        #[serde(rename = "default")]
        is_default: bool,
        /// Its name for people.
        name: Option<String>,
        /// Its model.
        #[serde(deserialize_with = "ModelConfig::short_or_long")]
        model: ModelConfig,
        /// The folder in which its tools work.
        workspace: Option<PathBuf>,
        /// How much its models reason.
        thinking_default: Option<ThinkingLevel>,
        /// Whether they pay for a faster tier.
        fast_mode_default: Option<FastMode>,
        /// Who it is, in place of the standing role in the system prompt.
        instructions: Option<String>,
        /// Skills to keep in its workspace's `.skills`, in place of those that are there.
        provided_skills: Option<Vec<Skill>>,
        /// The names of the only skills that this agent is offered, in place of the general list.
        skills: Option<Vec<String>>,
        /// Whether the workspace's files go into this agent's system prompt.
        context_injection: Option<ContextInjection>,
        /// The sampling settings of this agent's replies. They outrank those of its models.
        params: cheliped_types::Sampling,
        /// Narrows the tools that it may use. Its `profile` replaces the general one.
        tools: ToolPolicy,
        /// Its own say on sub-agents.
        subagents: AgentSubagents,
        /// What it is called in chats.
        identity: Identity,
        /// How rooms address it, and see its replies.
        group_chat: GroupChatConfig,
        /// Its heartbeat. If any agent has one, only those that do get ticks.
        heartbeat: Option<HeartbeatConfig>,
        /// What its guests reach besides their own folders, in place of the general setting.
        guests: Option<GuestsConfig>,
    }

    /// What an agent's guests reach besides their own folders. A guest is any sender who is heard
    /// and is not an owner.
    #[derive(Default)]
    pub struct GuestsConfig {} optional {
        /// If true, everyone whom the agent hears has an owner's conversation, files and tools, but
        /// cannot decide on approvals. Defaults to false.
        trusted: bool,
        /// Files and folders that guests may read.
        readable: Vec<PathBuf>,
        /// The MCP servers and other tool sources that guests may use, with the owner's credentials.
        mcp_servers: Vec<String>,
    }

    /// One agent's say on sub-agents.
    #[derive(Default)]
    pub struct AgentSubagents {} optional {
        /// Replaces the general [list](SubagentsConfig#structfield.allow_agents).
        allow_agents: Option<Vec<String>>,
    }

    /// An agent's choice of model. In a file, `"provider/model"` is short for `{primary: ...}`.
    #[derive(Default)]
    pub struct ModelConfig {} optional {
        /// The model to ask.
        primary: Option<ModelRef>,
        /// The models to ask if it fails, in order. An agent's own model has none unless it lists them.
        fallbacks: Option<Vec<ModelRef>>,
    }

    /// The limits on sub-agents.
    #[derive(Default)]
    pub struct SubagentsConfig {} optional {
        /// How many runs of the lane `subagent` a node executes at once. The default is 8.
        max_concurrent: Option<NonZeroUsize>,
        /// How deep they may nest. The default and the most is 5.
        max_spawn_depth: Option<NonZeroUsize>,
        /// How many tasks a session may have at work. The default is 5, and the most 20.
        max_children_per_agent: Option<NonZeroUsize>,
        /// How long one's run may take. The default, also for zero, is that of any run.
        run_timeout_seconds: Option<u64>,
        /// How long after its end one's session is archived. The default is 60, and zero is never.
        archive_after_minutes: Option<u32>,
        /// Their model. The default is that of the run that starts one.
        #[serde(deserialize_with = "ModelConfig::short_or_long")]
        model: ModelConfig,
        /// How much they reason, with the same default.
        thinking: Option<ThinkingLevel>,
        /// The other agents that an agent may start as sub-agents. `*` is any.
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
    pub(crate) fn resolved_ledger(&self) -> LedgerConfig {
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
        ledger
    }
}

impl SubagentsConfig {
    pub(crate) fn depth(&self) -> usize {
        self.max_spawn_depth.map_or(5, |depth| depth.get().min(5))
    }

    pub(crate) fn children(&self) -> usize {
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
