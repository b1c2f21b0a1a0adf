//! Finding the folders that hold a `SKILL.md`. Everything here blocks.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use crate::unchanged::Basis;
use crate::{WorkerConfig, text_files};

pub(super) const FILE: &str = "SKILL.md";
/// Holds the skills that come with turns.
pub(super) const PROVIDED: &str = ".skills";
/// A workspace's folders of skills, best first.
pub(crate) const FOLDERS: [&str; 3] = ["skills", ".agents/skills", PROVIDED];
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 2000;
pub(super) const MAX_FILE_BYTES: usize = 128 << 10;

/// A folder in which skills are looked for.
struct Root {
    folder: PathBuf,
    /// Links may lead to anywhere in this. `None` where only the owner can have made them.
    boundary: Option<PathBuf>,
}

/// A folder with a `SKILL.md`.
pub(super) struct Found<T = String> {
    /// The name under which it was found.
    pub(super) label: String,
    /// Where it really is.
    pub(super) folder: PathBuf,
    /// True if a link has led out of the folders that tools may read anyway.
    pub(super) is_linked: bool,
    /// What the file holds, or why it was not read.
    pub(super) content: Result<T, String>,
}

/// The skills of a turn that works in `own`, for an agent with `workspace`. The best come first.
pub(super) fn all(
    config: &WorkerConfig,
    workspace: &Path,
    own: &Path,
    basis: &mut Basis,
) -> Vec<Found> {
    let contained = |folder: PathBuf| Root { boundary: Some(folder.clone()), folder };
    let in_own = FOLDERS.map(|name| Root { folder: own.join(name), boundary: Some(own.into()) });
    let of_agent = FOLDERS.iter().filter(|_| own != workspace).map(|name| workspace.join(name));
    let shared = config.skill_dirs.iter().map(|folder| Root {
        boundary: folder.starts_with(workspace).then(|| workspace.into()),
        folder: folder.clone(),
    });
    let extra = config.skills.load.extra_dirs.iter().cloned().map(contained);
    let roots = in_own.into_iter().chain(of_agent.map(contained)).chain(shared).chain(extra);
    let targets = config.skills.load.allow_symlink_targets.iter();
    targets.clone().for_each(|folder| basis.path(folder.clone()));
    let targets = Vec::from_iter(targets.filter_map(|folder| folder.canonicalize().ok()));
    let mut seen = HashSet::new();
    roots.flat_map(|root| root.walk(&targets, &mut seen, basis)).collect()
}

impl Root {
    fn walk(
        &self,
        targets: &[PathBuf],
        seen: &mut HashSet<PathBuf>,
        basis: &mut Basis,
    ) -> Vec<Found> {
        basis.path(self.folder.clone());
        let boundary = self.boundary.as_ref().unwrap_or(&self.folder);
        let Some(inside) = self.folder.is_dir().then(|| boundary.canonicalize().ok()).flatten()
        else {
            return Vec::new();
        };
        let mut found = Vec::new();
        let mut queue = VecDeque::from([(self.folder.clone(), 0)]);
        for _ in 0..MAX_FOLDERS {
            let Some((path, depth)) = queue.pop_front() else { break };
            // A skill rests on its file alone, and any other folder on the names in it too.
            let named = path.join(FILE);
            basis.path(named.clone());
            if !named.is_file() {
                basis.path(path.clone());
            }
            let Ok(folder) = path.canonicalize() else { continue };
            let is_linked = !folder.starts_with(&inside);
            let is_allowed = !is_linked
                || self.boundary.is_none()
                || targets.iter().any(|target| folder.starts_with(target));
            if is_allowed && !seen.insert(folder.clone()) {
                continue;
            }
            let file = folder.join(FILE);
            let is_skill = file.is_file();
            if is_skill || (depth > 0 && folder.join(FILE.to_lowercase()).is_file()) {
                let text = if !is_skill {
                    Err("its file has to be called SKILL.md, in capitals")
                } else if is_allowed {
                    let root = if is_linked { &folder } else { &inside };
                    text_files::read(root, &file, MAX_FILE_BYTES)
                        .ok_or("it cannot be read, or is a link to a file elsewhere")
                } else {
                    Err("it is behind a link; add its folder to skills.load.allowSymlinkTargets")
                };
                let label = path.file_name().unwrap_or_default().to_string_lossy().into();
                found.push(Found { label, folder, is_linked, content: text.map_err(Into::into) });
            } else if is_allowed && depth < MAX_DEPTH {
                let names = text_files::folders(&folder).into_iter();
                let names = names.filter(|name| !name.starts_with('.') && name != "node_modules");
                queue.extend(names.map(|name| (folder.join(name), depth + 1)));
            }
        }
        found
    }
}
