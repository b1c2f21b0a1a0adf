//! The prompt files and skills that a gateway sends with a job, since a remote worker has other folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_sessions::outside_id;
use cheliped_types::Skill;
use serde::{Deserialize, Serialize};

use super::bootstrap::{ROLE, Sources, Texts};
use super::files;
use crate::{Turn, WorkerConfig};

const MAX_SKILLS: usize = 150;
const MAX_SKILL_BYTES: usize = 128 << 10;

/// The prompt files and skills that a turn finds on one machine, for a worker on another.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PromptFiles {
    files: Texts,
    skills: Vec<Skill>,
}

impl PromptFiles {
    /// Reads what `turn` would find if it ran here.
    pub(crate) async fn gather(config: &WorkerConfig, turn: &Turn) -> Self {
        let Some(sources) = Sources::of(config, turn) else { return Self::default() };
        let own = ["skills", ".agents/skills"].map(|name| sources.workspace.join(name));
        let folders = [own.as_slice(), &config.skill_dirs].concat();
        let read = move || Self { files: sources.read(), skills: skills_in(&folders) };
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
        if self.skills.is_empty() {
            return provided;
        }
        Some([provided.unwrap_or_default(), self.skills.clone()].concat())
    }
}

/// Of two with one name, the one in the earlier folder. Blocks.
fn skills_in(folders: &[PathBuf]) -> Vec<Skill> {
    let mut found = BTreeMap::new();
    for parent in folders {
        for name in files::folders(parent) {
            let file = Path::new(&name).join("SKILL.md");
            if let Some(mut content) = files::read(parent, &file, MAX_SKILL_BYTES) {
                if content.len() >= MAX_SKILL_BYTES {
                    content.push_str("\n[Cut here.]");
                }
                // The worker takes only plain names for its folders.
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
                let name = if is_plain { name } else { outside_id::folder_name(&name, &name) };
                found.entry(name).or_insert(content);
            }
        }
    }
    found.into_iter().take(MAX_SKILLS).map(|(name, content)| Skill::new(name, content)).collect()
}
