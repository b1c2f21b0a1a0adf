//! The parts of the system prompt that come from the workspace: its files, skills and projects.

mod bootstrap;
mod carried;

use std::path::{Path, PathBuf};

use cheliped_types::{PromptMode, Task};

use self::bootstrap::Sources;
pub use self::carried::PromptFiles;
use crate::skills::{self, Library, Skills};
use crate::unchanged::{Basis, Unchanged};
use crate::{Turn, Worker, text_files};

const MANIFESTS: [&str; 7] = [
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "Makefile",
];
const MAX_PROJECTS: usize = 30;

/// The files and folders of an agent's `workspace` that guests may read: its role and its skills.
pub(crate) fn public_paths(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    bootstrap::ROLE.into_iter().chain(skills::FOLDERS).map(|name| workspace.join(name))
}

/// What a turn finds in its agent's workspace.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) skills: Skills,
    /// For the system prompt.
    pub(crate) sections: Vec<String>,
}

/// What earlier turns have found in their workspaces.
#[derive(Default)]
pub(crate) struct Known {
    skills: Library,
    projects: Unchanged<PathBuf, Option<String>>,
}

pub(crate) async fn from_workspace(worker: &Worker, turn: &Turn) -> Findings {
    let sources = Sources::of(&worker.config, turn);
    let Some(sources) = sources.filter(|_| !matches!(turn.spec.task, Task::Say(_))) else {
        return Findings::default();
    };
    let (config, carried) = (worker.config.clone(), worker.carried.clone());
    let known = worker.known.clone();
    let (mut spec, principal) = (turn.spec.clone(), turn.principal.clone());
    let read = move || {
        let Sources { workspace, own, .. } = &sources;
        let provided = carried.skills_with(spec.skills.take());
        if let Some(Err(error)) = provided.map(|provided| skills::install(workspace, &provided)) {
            tracing::warn!(%error, workspace = %workspace.display(), "cannot install the agent's skills");
        }
        let skills =
            Skills::find(&config, &spec, &principal, &carried.disabled_skills, &known.skills);
        if spec.prompt_mode != PromptMode::Full {
            return Findings { skills, sections: Vec::new() };
        }
        let mut limits = config.skills.limits;
        limits.max_skills_prompt_chars =
            spec.limits.max_skills_prompt_chars.unwrap_or(limits.max_skills_prompt_chars);
        let projects = known.projects.get(own.clone(), |basis| projects(own, basis));
        let lists = [skills.section(limits), Option::clone(&projects)];
        let files = sources.sections(carried.files_with(sources.read()));
        Findings { skills, sections: lists.into_iter().flatten().chain(files).collect() }
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}

fn projects(workspace: &Path, basis: &mut Basis) -> Option<String> {
    basis.path(workspace.into());
    let is_project = |name: &String| {
        let folder = workspace.join(name);
        if !basis.has_entry(&folder, &MANIFESTS) {
            return false;
        }
        MANIFESTS.iter().map(|manifest| folder.join(manifest)).any(|path| {
            let Ok(found) = path.symlink_metadata() else { return false };
            // A link's target can come and go without a change to the folder.
            if found.is_symlink() {
                basis.path(path.clone());
            }
            path.is_file()
        })
    };
    let names: Vec<_> =
        text_files::folders(workspace).into_iter().filter(is_project).take(MAX_PROJECTS).collect();
    (!names.is_empty()).then(|| format!("Projects in your workspace: {names:?}"))
}
