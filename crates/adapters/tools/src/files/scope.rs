//! The folders that one call may use, and which of them a path means.
//!
//! Names only choose the folder. What confines a call is the handle on it, from which neither `..`
//! nor a symbolic link leads out, even one that is changed in mid-call.

use std::io;
use std::path::{self, Component, Path, PathBuf};

use cap_std::fs::Dir;
use cheliped_plugin::{ToolContext, ToolError};

use super::Files;
use super::path::ConfinedPath;

pub(super) struct Scope<'a> {
    pub(super) context: &'a ToolContext,
    pub(super) files: &'a Files,
    workspace: Option<Root<'a>>,
    readable: Vec<Root<'a>>,
}

struct Root<'a> {
    given: &'a Path,
    real: PathBuf,
}

impl<'a> Scope<'a> {
    /// Fails if one of the folders holds something private.
    pub(super) fn new(files: &'a Files, context: &'a ToolContext) -> Result<Self, ToolError> {
        let workspace = context.workspace.as_deref().map(Root::new).transpose();
        let workspace = workspace.map_err(cannot_open)?;
        let readable = Vec::from_iter(context.readable.iter().flat_map(|path| Root::new(path)));
        for private in &files.config.private {
            let homes = real_ancestors(private)?;
            let holds = |root: &&Root| homes.iter().any(|home| home.starts_with(&root.real));
            if let Some(root) = workspace.iter().chain(&readable).find(holds) {
                return Err(ToolError::new(format!(
                    "the file tools are off, because {} holds the gateway's private file {}. Move \
                     that file, or give agents.defaults.workspace and skills their own folders.",
                    root.given.display(),
                    private.display(),
                )));
            }
        }
        Ok(Self { context, files, workspace, readable })
    }

    /// Runs `work` on `path`, which is in the workspace or a readable folder.
    pub(super) fn read<T>(
        &self,
        path: &str,
        work: impl FnOnce(&ConfinedPath) -> io::Result<T>,
    ) -> Result<T, ToolError> {
        work(&self.locate(path)?).map_err(|error| explain(path, &error))
    }

    /// Runs `work` on `path`, which is in the workspace, while no other call writes.
    pub(super) fn write<T>(
        &self,
        path: &str,
        work: impl FnOnce(&ConfinedPath) -> io::Result<T>,
    ) -> Result<T, ToolError> {
        self.read(path, |place| {
            if place.readable_root.is_some() {
                return Err(io::Error::other("its folder is read-only"));
            }
            let _turn = self.files.writing.lock();
            work(place)
        })
    }

    fn locate(&self, written: &str) -> Result<ConfinedPath<'_>, ToolError> {
        let path = match (Path::new(written).strip_prefix("~"), &self.files.config.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => return Err(outside(written)),
            (Err(_), _) => written.into(),
        };
        let workspace = self.workspace.as_ref();
        let inside = workspace.and_then(|root| root.strip(&path).filter(|_| path.is_absolute()));
        let shared = self.readable.iter().find_map(|root| Some((root, root.strip(&path)?)));
        let (root, path, readable_root) = match (workspace, inside, shared) {
            (Some(root), Some(rest), _) => (root, rest, None),
            (_, _, Some((root, rest))) => (root, rest, Some(root.given)),
            (Some(root), None, None) => (root, path.as_path(), None),
            (None, _, None) => return Err(ToolError::new("this agent has no workspace")),
        };
        if readable_root.is_some() && root.real.is_file() {
            return self.only_file(root, path).ok_or_else(|| outside(written))?;
        }
        let dir = Dir::open_ambient_dir(&root.real, cap_std::ambient_authority());
        Ok(ConfinedPath {
            dir: dir.map_err(cannot_open)?,
            path: path.components().filter(|part| *part != Component::CurDir).collect(),
            readable_root,
            stop: &self.context.cancellation,
        })
    }

    /// The place of a readable `root` that is a file. `None` if a path goes on to a `rest` below
    /// it.
    fn only_file(
        &self,
        root: &Root<'a>,
        rest: &Path,
    ) -> Option<Result<ConfinedPath<'_>, ToolError>> {
        let name = root.real.file_name().filter(|_| rest.as_os_str().is_empty())?;
        let dir = Dir::open_ambient_dir(root.real.parent()?, cap_std::ambient_authority());
        let readable_root = Some(root.given.parent()?);
        let stop = &self.context.cancellation;
        Some(dir.map_err(cannot_open).map(|dir| ConfinedPath {
            dir,
            path: name.into(),
            readable_root,
            stop,
        }))
    }
}

impl<'a> Root<'a> {
    fn new(given: &'a Path) -> io::Result<Self> {
        Ok(Self { given, real: given.canonicalize()? })
    }

    fn strip<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.strip_prefix(self.given).or_else(|_| path.strip_prefix(&self.real)).ok()
    }
}

/// Where `path` and the folders on the way to it really are. The folders count because the file may
/// not exist yet, or be a link that could be replaced.
fn real_ancestors(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut real = Vec::new();
    for ancestor in path::absolute(path)?.ancestors() {
        real.extend(ancestor.canonicalize());
        if ancestor.ends_with("..") {
            break;
        }
    }
    Ok(real)
}

fn explain(path: &str, error: &io::Error) -> ToolError {
    // cap-std's own refusal is the one without a code from the system.
    match (error.kind(), error.raw_os_error()) {
        (io::ErrorKind::PermissionDenied, None) => outside(path),
        _ => ToolError::new(format!("{path}: {error}")),
    }
}

fn outside(path: &str) -> ToolError {
    ToolError::new(format!("{path} is outside the workspace"))
}

fn cannot_open(error: io::Error) -> ToolError {
    ToolError::new(format!("cannot open the workspace: {error}"))
}
