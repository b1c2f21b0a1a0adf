//! OpenClaw's config, rewritten to work from our state folder.

mod upgrade;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};

use crate::path::KeyPath;
use crate::source::Source;
pub use crate::starters::is_starter;
use crate::{Config, ConfigError, Environment, dotenv, include, references};

/// The settings that name a file or a folder that the gateway uses.
const PATHS: [&str; 8] = [
    "agents.defaults.workspace",
    "agents.entries.*.workspace",
    "channels.*.tokenFile",
    "channels.*.accounts.*.tokenFile",
    "mcp.servers.*.cwd",
    "secrets.providers.*.path",
    "skills.load.allowSymlinkTargets.*",
    "skills.load.extraDirs.*",
];

/// OpenClaw's config, with its paths and older forms rewritten for our state folder.
#[non_exhaustive]
pub struct MigratedConfig {
    /// The config with its includes in place and its references as they were written.
    tree: Value,
    /// `tree` with the old paths of the files that loading reads, for before they are copied.
    unmoved: Value,
    /// OpenClaw's state folder.
    source: PathBuf,
    /// What has become of each key of an earlier release, in words.
    pub upgraded: Vec<String>,
    /// What the config uses inside OpenClaw's folder: each path from there, and from our state folder.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// The settings that name something elsewhere, with its path.
    pub outside: Vec<(String, PathBuf)>,
    /// The `agentDir` of each agent that has one, by the agent's id in lower case.
    pub agent_dirs: BTreeMap<String, PathBuf>,
    /// `session.store`, in which `{agentId}` stands for the agent.
    pub session_store: Option<PathBuf>,
}

impl MigratedConfig {
    /// Reads `file`, which belongs to the state folder `source`. Without a file, OpenClaw's defaults move.
    ///
    /// # Errors
    ///
    /// Fails if the file or one that it includes cannot be parsed, or if there is no state folder.
    pub fn read(
        file: Option<&Path>,
        source: &Path,
        environment: &Environment,
    ) -> Result<Self, ConfigError> {
        let state_dir = environment.state_dir()?;
        let folder = file.and_then(Path::parent).unwrap_or(source);
        let mut tree = match file {
            Some(file) => include::read(file, &mut Vec::new())?.0,
            None => Map::new().into(),
        };
        let upgraded = upgrade::upgrade(&mut tree);
        let environment = &environment.with_dotenv(source)?;
        let mut resolved = tree.clone();
        references::resolve(&mut resolved, folder, environment, &mut Vec::new());
        if let Some(secrets) = tree.get("secrets") {
            KeyPath::from(["secrets"]).set(&mut resolved, secrets.clone());
        }
        let locate = |value: &Value| {
            let path = value.as_str().filter(|path| !path.contains("${") && !path.is_empty())?;
            Some(relocate(environment.resolve(folder, Path::new(path)), source))
        };

        let mut paths = Vec::new();
        for pattern in PATHS {
            let found = KeyPath::matches(pattern, &mut resolved).into_iter();
            paths.extend(found.filter_map(|(key, value)| Some((key, locate(value)?))));
        }
        let root = resolved.pointer("/agents/defaults/workspace").and_then(locate);
        let no_agents = Map::new();
        let agents =
            resolved.pointer("/agents/entries").and_then(Value::as_object).unwrap_or(&no_agents);
        paths.extend(implied_workspaces(agents, root.as_deref(), source));

        let mut unmoved = tree.clone();
        let mut copies = Vec::new();
        let mut outside = Vec::new();
        for (key, path) in paths {
            let is_workspace = key.to_string().ends_with(".workspace");
            let place = match path.strip_prefix(source).ok().filter(|inner| leads_down(inner)) {
                Some(inner) => {
                    // Apart from our own files, one of which is called `token`.
                    let copy = Path::new(if is_workspace { "" } else { "imported" }).join(inner);
                    copies.push((inner.to_owned(), copy.clone()));
                    state_dir.join(copy)
                }
                None => {
                    outside.push((key.to_string(), path.clone()));
                    path.clone()
                }
            };
            key.set(&mut tree, place.to_string_lossy().into());
            key.set(&mut unmoved, if is_workspace { place } else { path }.to_string_lossy().into());
        }
        copies.extend(root.is_none().then(|| ("workspace".into(), "workspace".into())));
        copies.extend(["skills", dotenv::FILE].map(|name| (name.into(), name.into())));
        copies.sort();
        copies.dedup_by(|(_, inner), (_, outer)| inner.starts_with(outer));
        let agent_dirs = (agents.iter())
            .filter_map(|(id, agent)| Some((id.to_lowercase(), locate(agent.get("agentDir")?)?)))
            .collect();
        let session_store = resolved.pointer("/session/store").and_then(locate);
        Ok(Self {
            tree,
            unmoved,
            source: source.into(),
            upgraded,
            copies,
            outside,
            agent_dirs,
            session_store,
        })
    }

    /// Returns the text of the new config file, which may hold secrets.
    pub fn text(&self) -> String {
        format!("{:#}\n", self.tree)
    }

    /// Returns what loading this config from `file` will give, once its files have been copied.
    ///
    /// # Errors
    ///
    /// Fails as [`Config::load`] would.
    pub fn preview(&self, file: &Path, environment: &Environment) -> Result<Config, ConfigError> {
        let environment = environment.with_dotenv(&environment.state_dir()?)?;
        interpret(self.unmoved.clone(), file, &environment.with_dotenv(&self.source)?)
    }

    /// Returns the config that `file` gives while it does not exist.
    ///
    /// # Errors
    ///
    /// Fails if a variable in `environment` is wrong.
    pub fn defaults(file: &Path, environment: &Environment) -> Result<Config, ConfigError> {
        interpret(Map::new().into(), file, environment)
    }
}

impl fmt::Debug for MigratedConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MigratedConfig").field("copies", &self.copies).finish_non_exhaustive()
    }
}

fn interpret(tree: Value, file: &Path, environment: &Environment) -> Result<Config, ConfigError> {
    let folder = file.parent().unwrap_or(Path::new(""));
    Config::interpret(tree, folder, environment.state_dir()?, environment, &mut Vec::new())
        .map_err(|mistakes| Source::locate_all(&[], file, mistakes))
}

fn leads_down(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// OpenClaw derives other folders than we do for agents that name none, so they are spelled out.
fn implied_workspaces(
    agents: &Map<String, Value>,
    root: Option<&Path>,
    source: &Path,
) -> Vec<(KeyPath, PathBuf)> {
    let is_default =
        |agent: &Value| agents.len() == 1 || agent.get("default") == Some(&true.into());
    let has_default = agents.values().any(is_default);
    (agents.iter().filter(|(_, agent)| agent.get("workspace").is_none() && !is_default(agent)))
        .map(|(id, _)| {
            let name = id.to_lowercase();
            let own =
                root.map_or(source.join(format!("workspace-{name}")), |root| root.join(&name));
            let shared = root.map_or(source.join("workspace"), Path::to_owned);
            let folder = if !has_default && name == "main" && !own.exists() { shared } else { own };
            (["agents", "entries", id, "workspace"].into(), folder)
        })
        .collect()
}

/// Returns `path` as it is reached through `source`, which may be a copy from another machine or home folder.
fn relocate(path: PathBuf, source: &Path) -> PathBuf {
    let is_state_folder = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".openclaw"))
    };
    let in_copy = || {
        let inner = path.strip_prefix(path.ancestors().find(is_state_folder)?).ok()?;
        Some(source.join(inner)).filter(|copy| copy.exists())
    };
    let real = path.canonicalize().ok().filter(|real| real.starts_with(source));
    real.or_else(in_copy).unwrap_or(path)
}
