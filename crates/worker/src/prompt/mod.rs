//! The parts of the system prompt that come from the workspace: its files, skills and projects.

mod bootstrap;
mod carried;
mod files;
mod skills;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::bootstrap::Sources;
pub use self::carried::PromptFiles;
use crate::{Turn, WorkerConfig};

const MANIFESTS: [&str; 7] = [
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "Makefile",
];
const SKILL_FOLDERS: [&str; 3] = ["skills", ".agents/skills", ".skills"];
const MAX_PROJECTS: usize = 30;

/// The files and folders of an agent's `workspace` that guests may read: its role and its skills.
pub(crate) fn public_paths(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    bootstrap::ROLE.into_iter().chain(SKILL_FOLDERS).map(|name| workspace.join(name))
}

pub(crate) async fn from_workspace(
    config: &WorkerConfig,
    carried: Arc<PromptFiles>,
    turn: &Turn,
) -> Vec<String> {
    let Some(sources) = Sources::of(config, turn) else { return Vec::new() };
    let provided = carried.skills_with(turn.spec.skills.clone());
    let mut shared = config.skill_dirs.clone();
    if !turn.principal.is_owner() {
        shared.splice(..0, SKILL_FOLDERS.map(|name| sources.workspace.join(name)));
    }
    let filter = skills::Filter::new(config, &turn.spec);
    let read = move || {
        let Sources { workspace, own, .. } = &sources;
        if let Some(Err(error)) = provided.map(|provided| skills::install(workspace, &provided)) {
            tracing::warn!(%error, workspace = %workspace.display(), "cannot install the agent's skills");
        }
        let lists = [skills::section(own, &shared, &filter), projects(own)];
        let files = carried.files_with(sources.read());
        lists.into_iter().flatten().chain(sources.sections(files)).collect()
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}

fn projects(workspace: &Path) -> Option<String> {
    let is_project = |name: &String| {
        MANIFESTS.iter().any(|manifest| workspace.join(name).join(manifest).is_file())
    };
    let names: Vec<_> =
        files::folders(workspace).into_iter().filter(is_project).take(MAX_PROJECTS).collect();
    (!names.is_empty()).then(|| format!("Projects in your workspace: {names:?}"))
}
