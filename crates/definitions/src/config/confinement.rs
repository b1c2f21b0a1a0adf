//! What narrows an agent's turns: a sandbox, and tool policies by provider and by sender.

use std::collections::BTreeMap;

use cheliped_delivery::SenderTools;
use cheliped_types::{ModelRef, ToolPolicy, TurnSpec, WorkspaceAccess, is_default, record, words};

use super::AgentConfig;

/// The tools of a sandboxed turn, unless `tools.sandbox.tools.allow` lists others.
const SANDBOX_TOOLS: [&str; 4] = ["group:runtime", "group:fs", "group:sessions", "ask_user"];

record! {
    /// Which of an agent's sessions are sandboxed. Those have fewer tools, and no skill's keys.
    #[derive(Default, Copy)]
    pub struct AgentSandbox {} optional {
        /// The sessions that are sandboxed. The default is none.
        mode: Option<SandboxMode>,
        /// How much of the workspace an owner has there. The default is `none`.
        workspace_access: Option<WorkspaceAccess>,
    }

    /// The keys of a `tools` section that hold for only some turns.
    #[derive(Default)]
    pub struct ToolRules {} optional {
        /// Further layers of policy for turns that may use a provider, or a `provider/model`.
        by_provider: BTreeMap<String, ToolPolicy>,
        /// A further layer for the turns that a sender in a chat starts.
        tools_by_sender: SenderTools,
        /// The policy of sandboxed turns.
        sandbox: SandboxTools,
        /// Whether a run that goes round in circles is stopped.
        loop_detection: LoopDetection,
    }

    /// The tool policy of sandboxed turns.
    #[derive(Default)]
    pub struct SandboxTools {} optional {
        /// Without an `allow`, they have the tools for files, commands and sessions.
        tools: Option<ToolPolicy>,
    }

    /// Whether a run is stopped after twenty calls that repeat one or two, with the same results.
    #[derive(Default, Copy)]
    pub struct LoopDetection {} optional {
        /// The default is false.
        enabled: Option<bool>,
    }

    /// The models that people may choose for an agent, besides its own.
    #[derive(Default)]
    pub struct ModelPolicy {} optional {
        /// Each is `provider/model`, an alias, or a start with a `*`. Empty, the default, is any.
        allow: Vec<String>,
    }
}

words! {
    /// Which sessions are sandboxed.
    pub enum SandboxMode {
        /// None.
        Off = "off",
        /// All but the agent's main session.
        NonMain = "non-main",
        /// All.
        All = "all",
    }
}

impl AgentSandbox {
    /// These settings, with what they leave open as in `general`.
    #[must_use]
    pub fn or(self, general: Self) -> Self {
        Self {
            mode: self.mode.or(general.mode),
            workspace_access: self.workspace_access.or(general.workspace_access),
        }
    }

    /// Whether any session is sandboxed.
    pub fn is_on(self) -> bool {
        self.mode.is_some_and(|mode| mode != SandboxMode::Off)
    }
}

impl ModelPolicy {
    /// Whether `model`, which has `alias`, may be chosen.
    pub fn allows(&self, model: &ModelRef, alias: Option<&str>) -> bool {
        let name = model.to_string().to_lowercase();
        let fits = |entry: String| match entry.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => entry == name || alias.is_some_and(|alias| alias.eq_ignore_ascii_case(&entry)),
        };
        self.allow.is_empty() || self.allow.iter().map(|it| it.trim().to_lowercase()).any(fits)
    }
}

impl AgentConfig {
    /// The layers of this agent's tool policy. The profile is one layer, which the `alsoAllow` of
    /// the agent and of the `general` policy extends. Their lists narrow it in turn.
    pub fn tool_layers(&self, general: &ToolPolicy) -> Vec<ToolPolicy> {
        let own = &self.tools;
        let profile = own.profile.or(general.profile).map(|profile| {
            let extras = [general, own].into_iter().flat_map(|policy| policy.also_allow.clone());
            // Rules for commands stay in their own layer.
            let extras =
                extras.map(|entry| if entry.contains('(') { "exec".into() } else { entry });
            ToolPolicy::new().profile(profile).also_allow(extras.collect::<Vec<_>>())
        });
        let lists = [general, own].map(|policy| policy.clone().profile(None));
        profile.into_iter().chain(lists).filter(|layer| *layer != ToolPolicy::default()).collect()
    }

    /// Narrows `spec` by this agent's sandbox and rules, and by the `general` rules. `is_main` says
    /// whether the turn is in the agent's main session.
    pub fn confine(&self, spec: &mut TurnSpec, general: &ToolRules, is_main: bool) {
        let rules = [&self.tool_rules, general];
        let mut layers = Vec::new();
        for (key, policy) in rules.iter().flat_map(|rules| &rules.by_provider) {
            let mut models = spec.model.iter().chain(spec.fallbacks.iter().flatten());
            let names = |it: &ModelRef| [it.provider.clone(), it.to_string()];
            if models.any(|model| names(model).iter().any(|name| name.eq_ignore_ascii_case(key))) {
                layers.push(policy.clone());
            }
        }
        if self.sandbox.is_on() && !(is_main && self.sandbox.mode == Some(SandboxMode::NonMain)) {
            // A sub-agent keeps the sandbox that it was started in, if that has less of the workspace.
            let inherited = spec.sandbox.filter(|access| *access != WorkspaceAccess::ReadWrite);
            let own = self.sandbox.workspace_access.unwrap_or_default();
            spec.sandbox = Some(inherited.filter(|_| own != WorkspaceAccess::None).unwrap_or(own));
            let mut policy =
                rules.iter().find_map(|it| it.sandbox.tools.clone()).unwrap_or_default();
            if policy.allow.is_empty() {
                policy.allow = SANDBOX_TOOLS.map(String::from).into();
            }
            let denied =
                general.sandbox.tools.iter().flat_map(|it| it.deny.iter().chain(&it.denied_tools));
            policy.deny.extend(denied.cloned());
            layers.push(policy);
        }
        spec.needs_policy |= !layers.is_empty();
        spec.stops_loops |= rules.iter().find_map(|it| it.loop_detection.enabled) == Some(true);
        layers.retain(|layer| !spec.tools.contains(layer));
        spec.tools.extend(layers);
    }
}
