//! OpenClaw's restrictions that have another form here, such as an entry in the tool policy.

use std::collections::BTreeMap;

use cheliped_gateway::{CrossContext, GatewayConfig, SessionVisibility, VisibleReplies};
use cheliped_sessions::AgentId;
use serde::Deserialize;

use crate::channels::Channels;
use crate::error::Mistake;
use crate::keys::UNSUPPORTED;
use crate::plugins::Plugins;

/// The restricting keys, from the root of a file.
#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct Restrictions {
    hooks: Hooks,
    memory: Memory,
    tools: Tools,
    agents: Agents,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Agents {
    defaults: Defaults,
    entries: BTreeMap<AgentId, Agent>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Defaults {
    sandbox: Sandbox,
    experimental: Experimental,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Sandbox {
    session_tools_visibility: Option<SandboxVisibility>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum SandboxVisibility {
    Spawned,
    All,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Agent {
    experimental: Experimental,
    memory: Memory,
    tools: Tools,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Experimental {
    local_model_lean: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Hooks {
    internal: InternalHooks,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct InternalHooks {
    enabled: Option<bool>,
    entries: KnownHooks,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "kebab-case", expecting = "an object")]
struct KnownHooks {
    session_memory: Switch,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Switch {
    enabled: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Memory {
    search: Switch,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Tools {
    message: MessageTool,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct MessageTool {
    actions: MessageActions,
    cross_context: Reach,
    /// The default of both keys of `cross_context`.
    allow_cross_context_send: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct MessageActions {
    allow: Option<Vec<String>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Reach {
    allow_within_provider: Option<bool>,
    allow_across_providers: Option<bool>,
}

impl MessageTool {
    /// Sending is the tool's only action here.
    fn may_send(&self) -> Option<bool> {
        Some(self.actions.allow.as_ref()?.iter().any(|action| action == "send"))
    }

    /// Returns where the tool may write, with what this section leaves open as in `general`.
    fn reach(&self, general: &CrossContext) -> CrossContext {
        let within = self.cross_context.allow_within_provider.or(self.allow_cross_context_send);
        let across = self.cross_context.allow_across_providers.or(self.allow_cross_context_send);
        CrossContext::new()
            .allow_within_provider(within.or(general.allow_within_provider))
            .allow_across_providers(across.unwrap_or(general.allow_across_providers))
    }
}

impl Restrictions {
    /// Makes the restrictions hold in `config`, and adds those that cannot to `mistakes`.
    pub(crate) fn apply(
        self,
        config: &mut GatewayConfig,
        channels: &Channels,
        plugins: &Plugins,
        mistakes: &mut Vec<Mistake>,
    ) {
        self.limit_tool(config, "group:memory", self.memory.search.enabled, |agent| {
            agent.memory.search.enabled
        });
        if !plugins.allows_memory() {
            config.tools.policy.deny.push("group:memory".into());
        }
        self.limit_tool(config, "message", self.tools.message.may_send(), |agent| {
            agent.tools.message.may_send()
        });
        self.limit_reach(config, mistakes);
        limit_channels(config, channels, plugins, mistakes);
        self.check_covered(config, mistakes);
        // A small model has an easier choice without these. Where replies need `message`, it stays.
        let messages = &config.messages;
        let by_tool = [Some(messages.visible_replies), messages.group_chat.visible_replies]
            .contains(&Some(VisibleReplies::MessageTool));
        let is_full = |it: &Experimental| it.local_model_lean.map(|is_lean| !is_lean);
        for tool in ["cron", "group:media"].into_iter().chain((!by_tool).then_some("message")) {
            let general = is_full(&self.agents.defaults.experimental);
            self.limit_tool(config, tool, general, |agent| is_full(&agent.experimental));
        }
        let hooks = &self.hooks.internal;
        config.worker.compaction.memory_flush.on_reset |=
            hooks.enabled != Some(false) && hooks.entries.session_memory.enabled == Some(true);
    }

    /// Denies `tool` to each agent whose `own` switch is off, or absent while the `general` one is off.
    fn limit_tool(
        &self,
        config: &mut GatewayConfig,
        tool: &str,
        general: Option<bool>,
        own: impl Fn(&Agent) -> Option<bool>,
    ) {
        let has_exception = self.agents.entries.values().any(|agent| own(agent) == Some(true));
        if general == Some(false) && !has_exception {
            config.tools.policy.deny.push(tool.into());
            return;
        }
        for (id, agent) in &mut config.agents.entries {
            if self.agents.entries.get(id).and_then(&own).or(general) == Some(false) {
                agent.tools.deny.push(tool.into());
            }
        }
    }

    /// All agents share one setting, so an agent's own can only repeat it.
    fn limit_reach(&self, config: &mut GatewayConfig, mistakes: &mut Vec<Mistake>) {
        let general = self.tools.message.reach(&CrossContext::new());
        let flags = |reach: &CrossContext| {
            [reach.allow_within_provider != Some(false), reach.allow_across_providers]
        };
        for (id, agent) in &self.agents.entries {
            if flags(&agent.tools.message.reach(&general)) != flags(&general) {
                let path = ["agents", "entries", id.name(), "tools", "message"];
                let problem = "an agent cannot have a crossContext of its own; set tools.message.crossContext for all agents, or deny this agent the tool message";
                mistakes.push(Mistake::new(path, problem));
            }
        }
        config.tools.message.cross_context = general;
    }

    /// Refuses the restrictions that hold only if another setting is as strict.
    fn check_covered(&self, config: &GatewayConfig, mistakes: &mut Vec<Mistake>) {
        let visibility = config.tools.sessions.visibility;
        if self.agents.defaults.sandbox.session_tools_visibility == Some(SandboxVisibility::Spawned)
            && !matches!(visibility, SessionVisibility::Own | SessionVisibility::Tree)
        {
            let path = ["agents", "defaults", "sandbox", "sessionToolsVisibility"];
            let problem =
                format!("{UNSUPPORTED}; remove it, or set tools.sessions.visibility to tree");
            mistakes.push(Mistake::new(path, problem));
        }
    }
}

fn limit_channels(
    config: &mut GatewayConfig,
    channels: &Channels,
    plugins: &Plugins,
    mistakes: &mut Vec<Mistake>,
) {
    // The webhook channel is our own, and no plugin of OpenClaw's.
    let ids = channels.accounts.iter().map(|account| &account.info().id);
    for id in ids.filter(|id| **id != "webhook") {
        let problem = format!(
            "this turns the channel {id} off, though it is configured; set channels.{id}.enabled to false, or remove this"
        );
        mistakes.extend(plugins.turned_off_by(id).map(|key| Mistake::new(key, problem)));
    }
    if channels.muted.len() < channels.accounts.len() {
        let problem = "the message tool cannot be turned off for only some accounts; set this for all of them, or deny the tool message to the agents that must not use it";
        mistakes.extend(channels.muted.iter().map(|key| Mistake::new(key.clone(), problem)));
    } else if !channels.muted.is_empty() {
        config.tools.policy.deny.push("message".into());
    }
}
