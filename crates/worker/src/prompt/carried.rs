//! The prompt files and skills that a gateway sends with a job, since a remote worker has other folders.

use std::sync::Arc;

use cheliped_types::Skill;
use serde::{Deserialize, Serialize};

use super::bootstrap::{ROLE, Sources, Texts};
use crate::{Turn, WorkerConfig, skills};

/// The prompt files and skills that a turn finds on one machine, for a worker on another.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PromptFiles {
    files: Texts,
    /// `None` if no gateway has sent any list, not even an empty one.
    skills: Option<Vec<Skill>>,
    pub(super) disabled_skills: Vec<String>,
}

impl PromptFiles {
    /// Reads what `turn` would find if it ran here.
    pub(crate) async fn gather(config: &Arc<WorkerConfig>, turn: &Turn) -> Self {
        let Some(sources) = Sources::of(config, turn) else { return Self::default() };
        let config = config.clone();
        let read = move || Self {
            files: sources.read(),
            skills: Some(skills::portable(&config, &sources.workspace)),
            disabled_skills: config.skills.disabled().cloned().collect(),
        };
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }

    /// The gateway's role stands. Notes that the agent has made on this worker follow the gateway's.
    pub(super) fn files_with(&self, mut local: Texts) -> Texts {
        for (name, carried) in &self.files {
            let own = local.remove(name).filter(|_| !ROLE.contains(&name.as_str()));
            let text = match own {
                Some(own) if own.contains(carried.trim()) => own,
                Some(own) => format!("{}\n\n{own}", carried.trim_end()),
                None => carried.clone(),
            };
            local.insert(name.clone(), text);
        }
        local
    }

    /// The skills to install, if any are given. Of two with one name, the later stands.
    pub(super) fn skills_with(&self, provided: Option<Vec<Skill>>) -> Option<Vec<Skill>> {
        let Some(carried) = self.skills.clone() else { return provided };
        Some([provided.unwrap_or_default(), carried].concat())
    }
}
