use cheliped_types::{ToolPolicy, is_default, record, words};

record! {
    /// The `tools` section of the configuration.
    #[derive(Default)]
    pub struct ToolsConfig {} optional {
        /// What every agent may use. In a file, its keys stand in `tools` itself.
        #[serde(skip)]
        policy: ToolPolicy,
        /// What the session tools reach.
        sessions: SessionToolsConfig,
        /// Which agents reach each other's sessions, if `sessions` lets any.
        agent_to_agent: AgentToAgent,
        /// What holds for sub-agents.
        subagents: SubagentTools,
        /// What holds for the `message` tool.
        message: MessageToolConfig,
    }

    /// What holds for the `message` tool.
    #[derive(Default)]
    pub struct MessageToolConfig {} optional {
        /// Where a turn that came from a chat may write.
        cross_context: CrossContext,
    }

    /// Where a turn that came from a chat may write, besides that chat.
    #[derive(Default)]
    pub struct CrossContext {} optional {
        /// To other chats of its channel. The default is yes.
        allow_within_provider: Option<bool>,
        /// To other channels.
        allow_across_providers: bool,
    }

    /// What the session tools reach.
    #[derive(Default)]
    pub struct SessionToolsConfig {} optional {
        /// The sessions that they see.
        visibility: SessionVisibility,
    }

    /// Which agents reach each other's sessions.
    #[derive(Default)]
    pub struct AgentToAgent {} optional {
        /// Whether any do. The default is yes.
        enabled: Option<bool>,
        /// If it has entries, only these do. `*` is any.
        allow: Vec<String>,
    }

    /// What holds for sub-agents' tools.
    #[derive(Default)]
    pub struct SubagentTools {} optional {
        /// A further layer of policy, under that of the run that starts one.
        tools: ToolPolicy,
    }
}

words! {
    /// The sessions that an agent's session tools see.
    #[derive(Default)]
    pub enum SessionVisibility {
        /// Its current one.
        Own = "self",
        /// That, and its sub-agents'.
        #[default]
        Tree = "tree",
        /// Those, and all of the same agent, whoever they are with.
        Agent = "agent",
        /// Those of other agents too.
        All = "all",
    }
}

impl AgentToAgent {
    pub(crate) fn connects(&self, from: &str, to: &str) -> bool {
        let is_listed = |id: &str| {
            self.allow.is_empty()
                || self.allow.iter().any(|entry| entry == "*" || entry.eq_ignore_ascii_case(id))
        };
        self.enabled != Some(false) && is_listed(from) && is_listed(to)
    }
}
