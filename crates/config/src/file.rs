//! The sections of a file.

use std::collections::BTreeMap;

use cheliped_gateway::{
    AccessGroup, AgentsConfig, Budgets, CommandsConfig, MessagesConfig, ModelConfig, ToolsConfig,
};
use cheliped_sessions::{Binding, SessionConfig};
use cheliped_worker::{SkillsConfig, WorkerConfig};
use serde::Deserialize;
use serde_json::Value;

use crate::backends::Backends;
use crate::channels::ChannelsSection;
use crate::error::Mistake;
use crate::models::ModelsSection;
use crate::path::KeyPath;
use crate::reader::Reader;
use crate::server::{GatewaySection, HooksSection};
use crate::store::StoreSection;
use crate::tools::McpSection;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct File {
    pub(crate) gateway: GatewaySection,
    pub(crate) hooks: HooksSection,
    pub(crate) store: StoreSection,
    pub(crate) models: ModelsSection,
    pub(crate) agents: AgentsConfig,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) session: SessionConfig,
    pub(crate) messages: MessagesConfig,
    pub(crate) budgets: Budgets,
    #[cfg(feature = "cron")]
    pub(crate) cron: cheliped_cron::CronConfig,
    pub(crate) cluster: crate::cluster::ClusterSection,
    pub(crate) workers: Option<cheliped_gateway::WorkersConfig>,
    pub(crate) tools: ToolsConfig,
    pub(crate) mcp: McpSection,
    skills: SkillsConfig,
    pub(crate) channels: ChannelsSection,
    pub(crate) commands: CommandsConfig,
    pub(crate) access_groups: BTreeMap<String, AccessGroup>,
    #[serde(skip)]
    pub(crate) worker: WorkerConfig,
    #[serde(skip)]
    pub(crate) backends: Backends,
}

impl File {
    /// Several crates share some sections, each reading its own keys.
    pub(crate) fn read(tree: &Value) -> Result<(Self, Reader<'_>), Mistake> {
        let defaults = KeyPath::from(["agents", "defaults"]);
        let (mut file, mut reader) = Reader::first::<Self>(tree)?;
        file.worker = reader.more(&defaults)?;
        file.backends = reader.more(&defaults)?;
        file.worker.skills = std::mem::take(&mut file.skills);
        file.hooks.rules = reader.more(&["hooks"].into())?;
        file.tools.policy = reader.more(&["tools"].into())?;
        file.tools.rules = reader.more(&["tools"].into())?;
        for (id, agent) in &mut file.agents.entries {
            agent.tool_rules = reader.more(&["agents", "entries", id.name(), "tools"].into())?;
        }
        // These take a string or an object, through a visitor that hides the object's fields.
        for section in ["defaults.model", "defaults.subagents.model", "entries.*.model"] {
            reader.schema.add::<ModelConfig>(KeyPath::dotted(&format!("agents.{section}")));
        }
        Ok((file, reader))
    }
}
