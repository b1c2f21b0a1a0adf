//! Files are opened relative to a handle on the workspace, so neither `..` nor a symbolic link
//! leads out of it, even one that is changed in mid-call.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;
use cheliped_worker::{ToolContext, ToolError};

/// Runs `work` off the runtime, on the workspace or the readable folder that holds `path`, and on
/// `path` as seen from there.
pub(crate) async fn read_file<T: Send + 'static>(
    context: &ToolContext,
    path: String,
    work: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
) -> Result<T, ToolError> {
    let shared = context.readable.iter().find(|folder| Path::new(&path).starts_with(folder));
    let root = shared
        .or(context.workspace.as_ref())
        .cloned()
        .ok_or_else(|| ToolError::new("this agent has no workspace"))?;
    let task = tokio::task::spawn_blocking(move || {
        let workspace = Dir::open_ambient_dir(&root, cap_std::ambient_authority())
            .map_err(|error| ToolError::new(format!("cannot open the workspace: {error}")))?;
        let relative = Path::new(&path).strip_prefix(&root).unwrap_or(Path::new(&path));
        work(&workspace, relative).map_err(|error| match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::PermissionDenied, None) => {
                ToolError::new(format!("{path} is outside the workspace"))
            }
            _ => ToolError::new(format!("{path}: {error}")),
        })
    });
    task.await?
}
