//! The configured agents, and the session that a client's words name.

mod defined;
mod mentions;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use cheliped_sessions::{AgentId, Binding, Origin, SessionConfig, SessionEntry, SessionKey};
use cheliped_types::{ModelRef, Principal, ThinkingLevel, ToolPolicy, TurnSpec};
use cheliped_worker::Worker;

pub(crate) use self::defined::DefinedAgent;
use self::mentions::Mentions;
use crate::config::{AgentConfig, GatewayConfig, GuestsConfig};
use crate::error::{Error, StartError};

/// An agent, with the defaults filled in.
#[derive(Debug, Clone)]
pub struct Agent {
    /// The agent's id.
    pub id: AgentId,
    /// The agent's name for people.
    pub name: Option<String>,
    /// The folder in which the agent's tools work.
    pub workspace: Option<PathBuf>,
    /// The agent whose budget the turns count against.
    pub(crate) spender: AgentId,
    mentions: Mentions,
    pub(crate) guests: GuestsConfig,
    /// The agent's models, best first.
    models: Vec<ModelRef>,
    /// The layers of the agent's tool policy.
    tools: Vec<ToolPolicy>,
    /// The other agents that this one may start.
    spawns: Vec<String>,
    config: AgentConfig,
}

/// The configured agents, and the rules by which a name or a chat leads to one.
#[derive(Debug)]
pub struct Roster {
    /// The agents, by the form that their ids take in session keys.
    all: BTreeMap<String, Agent>,
    /// The agent of tenants' users. It is not listed, and has the default agent's settings.
    users: Agent,
    /// The default agent, or with `has_default` false the one that stands in for it in reports.
    first: AgentId,
    has_default: bool,
    bindings: Vec<Binding>,
    sessions: SessionConfig,
}

impl Agent {
    /// The model of the next turn in the session with `entry`.
    pub fn model(&self, entry: Option<&SessionEntry>) -> Option<ModelRef> {
        entry.and_then(|entry| entry.model.as_ref()).or(self.models.first()).cloned()
    }

    /// The models for a turn, best first. Whoever chose a model gets that one and no other.
    pub(crate) fn models(&self, asked: &TurnSpec, entry: Option<&SessionEntry>) -> Vec<ModelRef> {
        let chosen = asked.model.as_ref().or(entry.and_then(|entry| entry.model.as_ref()));
        let is_foreign = |model| !self.models.contains(model);
        match (chosen, &asked.fallbacks) {
            (None, None) => self.models.clone(),
            // Any other model may run on a key that is not the tenant's.
            _ if self.id == AgentId::of_users()
                && chosen.into_iter().chain(asked.fallbacks.iter().flatten()).any(is_foreign) =>
            {
                self.models.clone()
            }
            (chosen, fallbacks) => distinct(
                chosen.or(self.models.first()).into_iter().chain(fallbacks.iter().flatten()),
            ),
        }
    }

    /// What a request `asked` for, with what it left open taken from the session and the agent.
    pub fn spec(&self, asked: &TurnSpec, entry: Option<&SessionEntry>) -> TurnSpec {
        let config = &self.config;
        let mut models = self.models(asked, entry).into_iter();
        let thinking = asked.thinking.or(entry.and_then(|entry| entry.thinking_level));
        let fast = asked.fast.or(entry.and_then(|entry| entry.fast_mode));
        let own_tools = self.tools.iter().filter(|layer| !asked.tools.contains(layer));
        config
            .applied_to(asked)
            .model(models.next())
            .fallbacks(models.collect::<Vec<_>>())
            .thinking(thinking.or(config.thinking_default))
            .fast(fast.or(config.fast_mode_default))
            .workspace(asked.workspace.clone().or_else(|| self.workspace.clone()))
            .identity(config.instructions.clone())
            .skills(config.provided_skills.clone())
            .shared_folders(self.guests.readable.clone())
            .shared_sources(self.guests.mcp_servers.clone())
            .tools(own_tools.chain(&asked.tools).cloned().collect::<Vec<_>>())
    }

    /// `asked`, for a run apart from the session with `entry` that keeps that session's choices. A
    /// model that it names still has the agent's fallbacks.
    pub(crate) fn detached(&self, mut asked: TurnSpec, entry: Option<&SessionEntry>) -> TurnSpec {
        if asked.model.is_some() {
            asked.fallbacks.get_or_insert_with(|| self.models.iter().skip(1).cloned().collect());
        }
        if let Some(entry) = entry {
            asked.model = asked.model.or(entry.model.clone());
            asked.thinking = asked.thinking.or(entry.thinking_level);
            asked.fast = asked.fast.or(entry.fast_mode);
        }
        asked
    }

    /// Whether `principal` may choose `model`. Any but the agent's own may run on another's key.
    pub fn offers(&self, model: &ModelRef, principal: &Principal, worker: &Worker) -> bool {
        let alias = worker.config().models.get(model).and_then(|it| it.alias.as_deref());
        let is_allowed = self.config.model_policy.iter().all(|policy| policy.allows(model, alias));
        (principal.is_owner() && is_allowed) || self.models.contains(model)
    }

    /// Whether `text` in a room addresses the agent by one of its names.
    pub fn is_mentioned_in(&self, text: &str) -> bool {
        self.mentions.are_in(text)
    }

    /// The agent's own settings.
    pub fn config(&self) -> &AgentConfig {
        &self.config
    }

    pub(crate) fn may_spawn(&self, other: &AgentId) -> bool {
        *other == self.id || self.spawns.iter().any(|name| name == "*" || other.answers_to(name))
    }

    /// The thinking level of the next turn in the session with `entry`.
    pub fn thinking(&self, entry: Option<&SessionEntry>, worker: &Worker) -> ThinkingLevel {
        let spec = self.spec(&TurnSpec::new(), entry);
        spec.model.map(|model| worker.thinking(&model, spec.thinking)).unwrap_or_default()
    }
}

fn distinct<'a>(models: impl Iterator<Item = &'a ModelRef>) -> Vec<ModelRef> {
    let mut seen = HashSet::new();
    models.filter(|&model| seen.insert(model)).cloned().collect()
}

impl Roster {
    pub(crate) fn new(config: &GatewayConfig, worker: &Worker) -> Result<Self, StartError> {
        let defaults = &config.agents.defaults;
        let mut entries = config.agents.entries.clone();
        if entries.is_empty() {
            entries.insert(AgentId::default(), AgentConfig::default());
        }
        let mut pairs = entries.keys().zip(entries.keys().skip(1));
        if let Some((first, second)) = pairs.find(|(a, b)| a.as_str() == b.as_str()) {
            return Err(StartError::config(
                format!("agents.entries.{}", second.name()),
                format!(
                    "it would share the sessions of {:?}, since both are written {first} in session keys; rename one",
                    first.name()
                ),
            ));
        }
        if let Some(id) = entries.keys().find(|id| id.as_str() == AgentId::of_users().as_str()) {
            let problem = "that name is kept for the users of tenants; choose another";
            return Err(StartError::config(
                format!("agents.entries.{}", id.name()),
                problem.into(),
            ));
        }
        let marked: Vec<_> = entries
            .iter()
            .filter(|(_, entry)| entry.is_default)
            .map(|(id, _)| id.clone())
            .collect();
        if let [first, second, ..] = marked.as_slice() {
            return Err(StartError::config(
                format!("agents.entries.{second}.default"),
                format!("{first} is the default agent already"),
            ));
        }
        let mut bound = config.bindings.iter().map(|binding| &binding.agent_id).enumerate();
        if let Some((index, id)) =
            bound.find(|(_, id)| !entries.keys().any(|known| known.answers_to(id.name())))
        {
            return Err(StartError::config(
                format!("bindings[{index}].agentId"),
                format!("there is no agent {}", id.name()),
            ));
        }
        let has_default = !marked.is_empty() || entries.len() == 1;
        let first = marked.first().or(entries.keys().next()).cloned().unwrap_or_default();

        let listed =
            worker.catalog().next().map(|(provider, info)| ModelRef::new(provider, &info.id));
        let agent = |(id, entry): (AgentId, AgentConfig)| {
            let own = &entry.model;
            let shared = &defaults.model;
            let primary = own.primary.as_ref().or(shared.primary.as_ref()).or(listed.as_ref());
            let inherited = shared.fallbacks.as_ref().filter(|_| own.primary.is_none());
            let fallbacks = own.fallbacks.as_ref().or(inherited);
            let spawns = entry.subagents.allow_agents.as_ref();
            let agent = Agent {
                id: id.clone(),
                spender: id.clone(),
                name: entry.name.clone(),
                workspace: config.agents.workspace(&id),
                models: distinct(primary.into_iter().chain(fallbacks.into_iter().flatten())),
                tools: entry.tool_layers(&config.tools.policy),
                spawns: spawns.unwrap_or(&defaults.subagents.allow_agents).clone(),
                mentions: Mentions::new(&entry, &config.messages.group_chat),
                guests: entry.guests.clone().unwrap_or_else(|| defaults.guests.clone()),
                config: entry.inheriting(defaults),
            };
            (id.to_string(), agent)
        };
        let default = entries.get_key_value(&first).filter(|_| has_default);
        let default = default.map(|(id, entry)| (id.clone(), entry.clone()));
        let (_, users) = agent(default.unwrap_or((AgentId::of_users(), AgentConfig::default())));
        Ok(Self {
            users: Agent { id: AgentId::of_users(), spawns: Vec::new(), ..users },
            all: entries.into_iter().map(agent).collect(),
            first,
            has_default,
            bindings: config.bindings.clone(),
            sessions: config.session.clone(),
        })
    }

    /// All agents, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Agent> {
        self.all.values()
    }

    /// The agent that reports call the default one.
    pub fn first(&self) -> &AgentId {
        &self.first
    }

    /// The agent called `name`, or [`Error::UnknownAgent`].
    pub fn get(&self, name: &str) -> Result<&Agent, Error> {
        let agent = self.all.get(AgentId::new(name).as_str()).or(Some(&self.users));
        let agent = agent.filter(|agent| agent.id.answers_to(name.trim()));
        agent.ok_or_else(|| Error::UnknownAgent(cheliped_types::text::preview(name, 64)))
    }

    /// The agent called `name`, else the default one.
    pub fn named_or_default(&self, name: Option<&str>) -> Result<&Agent, Error> {
        match name {
            Some(name) => self.get(name),
            None if self.has_default => self.get(self.first.as_str()),
            None => Err(Error::invalid(
                "there are several agents and none is the default: give agentId, or a full session key",
            )),
        }
    }

    /// The exact key that a client means by `key`, which may be bare, and by its choice of `agent`.
    /// [`Sessions::find`](crate::Sessions::find) finds where that session lies.
    pub fn key(&self, key: &str, agent: Option<&str>) -> Result<(&Agent, SessionKey), Error> {
        let qualified =
            SessionKey::is_qualified(key).then(|| key.parse::<SessionKey>()).transpose()?;
        // As it was written, since parsing gives different names the same form.
        let named = key.split(':').nth(1).filter(|_| qualified.is_some());
        let owner = self.named_or_default(named.or(agent))?;
        if let Some(chosen) =
            agent.map(|name| self.get(name)).transpose()?.filter(|chosen| chosen.id != owner.id)
        {
            return Err(Error::invalid(format!(
                "agentId {} does not match the session key's agent {}",
                chosen.id, owner.id
            )));
        }
        let name = qualified.as_ref().map_or(key, SessionKey::rest);
        Ok((owner, self.sessions.key(&owner.id, name)?))
    }

    /// The agent that answers messages from `origin`. A chosen `agent` outranks the bindings.
    pub fn bound_to(&self, origin: &Origin, agent: Option<&str>) -> Result<&Agent, Error> {
        let bound = origin.binding(&self.bindings).map(|binding| binding.agent_id.name());
        self.named_or_default(agent.or(bound))
    }

    /// The exact key of the session that messages from `origin` belong to, and its folded key.
    pub fn keys_for(
        &self,
        agent: &Agent,
        origin: &Origin,
    ) -> Result<(SessionKey, Option<SessionKey>), Error> {
        let scopes = origin.binding(&self.bindings).map(|it| it.session).unwrap_or_default();
        let exact = self.sessions.key_for(&agent.id, origin, scopes)?;
        Ok((exact, self.sessions.folded_key_for(&agent.id, origin, scopes)))
    }

    /// Whether `key` is its agent's main session, which all owners share.
    pub fn is_main(&self, key: &SessionKey) -> bool {
        *key == self.sessions.main_key(&AgentId::new(key.agent()))
    }
}
