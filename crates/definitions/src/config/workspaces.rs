//! Where each agent's workspace is.

use std::path::PathBuf;

use cheliped_sessions::AgentId;

use super::AgentsConfig;

impl AgentsConfig {
    /// The workspace of the agent `id`: the one that its entry names, or else the one that follows
    /// from the defaults. An agent that is no longer configured gets the latter too.
    pub fn workspace(&self, id: &AgentId) -> Option<PathBuf> {
        let entry = self.entries.get(id);
        if let Some(own) = entry.and_then(|entry| entry.workspace.clone()) {
            return Some(own);
        }
        let is_default = match entry {
            Some(entry) => entry.is_default || self.entries.len() == 1,
            None => self.entries.is_empty() && *id == AgentId::default(),
        };
        let mut path =
            self.defaults.workspace.as_ref()?.components().as_path().as_os_str().to_owned();
        if !is_default {
            path.push(format!("-{id}"));
        }
        Some(path.into())
    }

    /// The workspaces of all agents that have one.
    pub fn workspaces(&self) -> Vec<PathBuf> {
        let implied = self.entries.is_empty().then(AgentId::default);
        self.entries.keys().chain(&implied).filter_map(|id| self.workspace(id)).collect()
    }
}
