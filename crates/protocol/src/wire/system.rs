//! What a gateway says about itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::ResolvedModel;
use crate::{Timestamp, is_default};

schema_record! {
    /// Parameters of `health`. Any are hints, and ignored.
    #[derive(Default)]
    pub struct HealthParams {}

    /// Parameters of `status`. Any are hints, and ignored.
    #[derive(Default)]
    pub struct StatusParams {}

    /// Parameters of `models.list`. Those not named here are hints, and ignored.
    #[derive(Default)]
    pub struct ModelsListParams {} optional {
        /// The only provider whose models are listed.
        provider: Option<String>,
    }

    /// Parameters of `system-event`. Those not named here describe presence, and are ignored.
    pub struct SystemEventParams {
        /// What the session's next turn should know.
        text: String,
    } optional {
        /// The session. The default is the main one.
        session_key: Option<String>,
    }
}

params_record! {
    /// Parameters of `agents.list`.
    #[derive(Default)]
    pub struct AgentsListParams {}

    /// Parameters of `system-presence`.
    #[derive(Default)]
    pub struct PresenceParams {}
}

schema_record! {
    /// The result of a method that has nothing to report.
    pub struct Done {
        /// Always true.
        ok: bool = true,
    }

    /// The result of `health`.
    pub struct Health {
        /// Always true.
        ok: bool = true,
        /// The gateway's time.
        ts: Timestamp,
        /// How long the check took.
        duration_ms: u64,
        /// The running channels.
        channels: BTreeMap<String, Done>,
        /// The channels' ids, in the order to show them.
        channel_order: Vec<String>,
        /// The channels' names for people.
        channel_labels: BTreeMap<String, String>,
        /// The default agent's heartbeat interval, or zero.
        heartbeat_seconds: u64,
        /// The default agent.
        default_agent_id: String,
    } optional {
        /// Each agent's state.
        agents: Vec<AgentHealth>,
        /// The default agent's sessions.
        sessions: Option<SessionsSummary>,
    }

    /// One agent's state.
    pub struct AgentHealth {
        /// The agent.
        agent_id: String,
        /// Whether the agent is the default one.
        is_default: bool = false,
        /// The agent's heartbeat.
        heartbeat: HeartbeatInfo,
        /// The agent's sessions.
        sessions: SessionsSummary,
    }

    /// An agent's heartbeat.
    pub struct HeartbeatInfo {
        /// The agent.
        agent_id: String,
        /// Whether the agent beats.
        enabled: bool = false,
        /// The interval as configured, or `disabled`.
        every: String,
        /// The interval, or null.
        every_ms: Option<u64>,
    }

    /// An agent's sessions in brief.
    pub struct SessionsSummary {
        /// The agent.
        agent_id: String,
        /// What the sessions' keys start with. They are rows, not files.
        path: String,
        /// How many there are.
        count: usize,
        /// The most recently updated. Empty without the read scope.
        recent: Vec<RecentSession>,
    }

    /// A recently updated session.
    pub struct RecentSession {
        /// The session's key.
        key: String,
        /// When the session was updated.
        updated_at: Timestamp,
        /// How many milliseconds ago that was.
        age: u64,
    } optional {
        /// The model of its next turn.
        model: Option<String>,
    }

    /// The result of `status`.
    pub struct Status {
        /// The gateway's version.
        runtime_version: String,
        /// The gateway's process id.
        pid: u32,
        /// The agents' heartbeats.
        heartbeat: HeartbeatStatus,
        /// The sessions.
        sessions: SessionsStatus,
    }

    /// The agents' heartbeats.
    pub struct HeartbeatStatus {
        /// The default agent.
        default_agent_id: String,
        /// One for each agent.
        agents: Vec<HeartbeatInfo>,
    }

    /// All agents' sessions in brief.
    pub struct SessionsStatus {
        /// How many there are.
        count: usize,
        /// The model of sessions that chose none.
        defaults: ResolvedModel,
        /// The most recently updated.
        recent: Vec<RecentSession>,
        /// A summary of each agent's sessions.
        by_agent: Vec<SessionsSummary>,
    }

    /// The result of `agents.list`.
    pub struct AgentsList {
        /// The default agent.
        default_id: String,
        /// The short key of a main session.
        main_key: String,
        /// `per-sender` or `global`.
        scope: String,
        /// The agents.
        agents: Vec<AgentSummary>,
    }

    /// One agent.
    pub struct AgentSummary {
        /// The agent's id.
        id: String,
    } optional {
        /// The agent's name for people.
        name: Option<String>,
        /// The folder in which the agent's tools work.
        workspace: Option<PathBuf>,
        /// The agent's model.
        model: Option<AgentModel>,
    }

    /// An agent's model.
    pub struct AgentModel {
        /// As `provider/model`.
        primary: String,
    }

    /// The result of `models.list`.
    pub struct ModelsList {
        /// The models that the providers list.
        models: Vec<ModelChoice>,
    }

    /// One model.
    pub struct ModelChoice {
        /// The provider's id for it.
        id: String,
        /// The model's name for people.
        name: String,
        /// The model's provider.
        provider: String,
        /// How many tokens the model can take.
        context_window: u64,
        /// Whether the model can reason before it answers.
        reasoning: bool = false,
    } optional {
        /// What it takes in, such as `text` and `image`.
        input: Vec<String>,
        /// The levels at which it can reason.
        thinking_levels: Vec<LevelChoice>,
    }

    /// A thinking level that a client can choose.
    pub struct LevelChoice {
        /// The level.
        id: crate::ThinkingLevel,
        /// The level's name for people.
        label: String,
    }

    /// A client that is connected to this node.
    pub struct Presence {
        /// The id of its connection.
        instance_id: String,
        /// Its name for people, or else its id.
        host: String,
        /// What kind of client it is.
        mode: String,
        /// Its version.
        version: String,
        /// Its operating system.
        platform: String,
        /// Its scopes.
        scopes: Vec<super::Scope>,
        /// When it has connected.
        online_since: Timestamp,
        /// When this was reported.
        ts: Timestamp,
    } optional {
        /// Its address.
        ip: Option<String>,
        /// Its device.
        device_id: Option<String>,
    }

    /// Shows that the connection is alive.
    pub struct Tick {
        /// The gateway's time.
        ts: Timestamp,
    }

    /// The gateway is about to close the connection and stop.
    pub struct Shutdown {
        /// Why the gateway stops.
        reason: String,
    }
}
