use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cheliped_types::Token;
use serde::Deserialize;

/// The `skills` section of the configuration. It never leaves its machine, since it holds keys.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct SkillsConfig {
    /// The settings of single skills, by their `skillKey`, their name or their folder's name.
    pub entries: BTreeMap<String, SkillEntry>,
    /// Where else skills are looked for.
    pub load: SkillSources,
    /// How much of the system prompt the list of skills may take.
    pub limits: SkillLimits,
    /// What skills may count on.
    #[serde(skip)]
    pub machine: Machine,
}

/// The settings of one skill.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct SkillEntry {
    /// If false, no agent has the skill. Defaults to true.
    pub enabled: Option<bool>,
    /// The value of the variable that the skill names as its `primaryEnv`.
    pub api_key: Option<Token>,
    /// Further variables for an owner's commands, while the agent has the skill.
    pub env: BTreeMap<String, Token>,
    /// Settings of the skill's own, which matter only to its `requires.config`.
    config: serde_json::Map<String, serde_json::Value>,
}

/// Where skills are looked for, besides the usual folders.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct SkillSources {
    /// Folders of skills, which all others outrank.
    pub extra_dirs: Vec<PathBuf>,
    /// The folders into which a link in the workspace or in one of `extra_dirs` may lead.
    pub allow_symlink_targets: Vec<PathBuf>,
}

/// How much of the system prompt the list of skills may take.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct SkillLimits {
    /// The most skills in the list. The default is 150.
    pub max_skills_in_prompt: usize,
    /// The most characters of the list. Descriptions are shortened first. The default is 18,000.
    pub max_skills_prompt_chars: usize,
}

/// The programs, variables and settings that skills may require.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Machine {
    /// The folders in which commands find programs. Defaults to the system's.
    pub program_dirs: Vec<PathBuf>,
    /// The variables that each of an owner's commands gets. Defaults to none.
    pub variables: BTreeMap<String, Token>,
    /// The variables that a command gets only if a skill outside the workspace requires them. An
    /// agent can write skills into its workspace, and must not help itself to these.
    pub on_request: BTreeMap<String, Token>,
    /// The dotted paths of the settings that are switched on or filled in.
    pub settings: BTreeSet<String>,
}

impl Default for SkillLimits {
    fn default() -> Self {
        Self { max_skills_in_prompt: 150, max_skills_prompt_chars: 18_000 }
    }
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            program_dirs: ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from).into(),
            variables: BTreeMap::new(),
            on_request: BTreeMap::new(),
            settings: BTreeSet::new(),
        }
    }
}

impl SkillsConfig {
    /// The keys of the entries that switch their skill off.
    pub(crate) fn disabled(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().filter(|(_, entry)| entry.enabled == Some(false)).map(|(key, _)| key)
    }
}
