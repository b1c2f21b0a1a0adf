//! Reading and deleting all files of a tenant's user, or of a tenant, for an export or an erase.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use cheliped_sessions::SessionKey;

use crate::folder::{of_group, unless_absent, within};

/// The folder that a tenant's user, or a whole tenant, has in a workspace.
#[derive(Debug, Clone)]
pub struct UserFolder {
    workspace: PathBuf,
    /// Relative to the workspace.
    path: PathBuf,
}

impl UserFolder {
    /// The folder of the user or the tenant with the [group key](SessionKey::members) `group`.
    pub fn new(workspace: &Path, group: &SessionKey) -> Self {
        Self { workspace: workspace.into(), path: of_group(group) }
    }

    /// The paths of the folder's files, relative to it. Links are left out.
    pub async fn list(&self) -> io::Result<Vec<PathBuf>> {
        let path = self.path.clone();
        let list = move |workspace: &Dir| {
            let root = workspace.open_dir(path)?;
            let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
            while let Some(folder) = folders.pop() {
                for entry in root.read_dir(Path::new(".").join(&folder))? {
                    let entry = entry?;
                    match entry.file_type()? {
                        kind if kind.is_dir() => folders.push(folder.join(entry.file_name())),
                        kind if kind.is_file() => files.push(folder.join(entry.file_name())),
                        _ => {}
                    }
                }
            }
            files.sort();
            Ok(files)
        };
        unless_absent(within(&self.workspace, list).await)
    }

    /// The bytes of the file at `path`, which is relative to the folder and cannot lead out of it.
    pub async fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (folder, path) = (self.path.clone(), path.to_owned());
        within(&self.workspace, move |workspace| workspace.open_dir(folder)?.read(path)).await
    }

    /// Deletes the folder with all that it holds.
    pub async fn remove(&self) -> io::Result<()> {
        let path = self.path.clone();
        unless_absent(within(&self.workspace, |workspace| workspace.remove_dir_all(path)).await)
    }
}
