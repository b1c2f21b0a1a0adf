use cheliped_types::{ToolPolicy, is_default, record, words};

use super::ToolRules;

record! {
    /// The `tools` section of the configuration.
    #[derive(Default)]
    pub struct ToolsConfig {} optional {
        /// The tools that every agent may use. In a file, these keys stand in `tools` itself.
        #[serde(skip)]
        policy: ToolPolicy,
        /// The rules for some turns of every agent. In a file, these keys stand in `tools` too.
        #[serde(skip)]
        rules: ToolRules,
        /// Which sessions the session tools can see.
        sessions: SessionToolsConfig,
        /// Which agents can see each other's sessions, if `sessions.visibility` is `all`.
        agent_to_agent: AgentToAgent,
        /// The tool policy of sub-agents.
        subagents: SubagentTools,
        /// The settings of the `message` tool.
        message: MessageToolConfig,
    }

    /// The settings of the `message` tool.
    #[derive(Default)]
    pub struct MessageToolConfig {} optional {
        /// Where a turn that came from a chat may write.
        cross_context: CrossContext,
    }

    /// Where a turn that came from a chat may write, besides that chat.
    #[derive(Default)]
    pub struct CrossContext {} optional {
        /// If true, the turn may write to other chats of its channel. Defaults to true.
        allow_within_provider: Option<bool>,
        /// If true, the turn may write to other channels. Defaults to false.
        allow_across_providers: bool,
    }

    /// The settings of the session tools, such as `sessions_list`.
    #[derive(Default)]
    pub struct SessionToolsConfig {} optional {
        /// The sessions that the tools can see. Defaults to `tree`.
        visibility: SessionVisibility,
    }

    /// Which agents reach each other's sessions.
    #[derive(Default)]
    pub struct AgentToAgent {} optional {
        /// If false, no agent can see another's sessions. Defaults to true.
        enabled: Option<bool>,
        /// The only agents that can see each other's sessions. Empty, the default, or `*` is any.
        allow: Vec<String>,
    }

    /// The tool policy of sub-agents.
    #[derive(Default)]
    pub struct SubagentTools {} optional {
        /// A layer of policy that is added to those of the run that starts a sub-agent.
        tools: ToolPolicy,
    }
}

words! {
    /// The sessions that an agent's session tools see.
    #[derive(Default)]
    pub enum SessionVisibility {
        /// Only the current session.
        Own = "self",
        /// The current session and those of its sub-agents. This is the default.
        #[default]
        Tree = "tree",
        /// The sessions of `tree`, and all others of the same agent, whoever they are with.
        Agent = "agent",
        /// The sessions of `agent`, and those of the agents that `tools.agentToAgent` connects.
        All = "all",
    }
}

impl AgentToAgent {
    /// Whether the agent `from` may reach the sessions of the agent `to`.
    pub fn connects(&self, from: &str, to: &str) -> bool {
        let is_listed = |id: &str| {
            self.allow.is_empty()
                || self.allow.iter().any(|entry| entry == "*" || entry.eq_ignore_ascii_case(id))
        };
        self.enabled != Some(false) && is_listed(from) && is_listed(to)
    }
}
