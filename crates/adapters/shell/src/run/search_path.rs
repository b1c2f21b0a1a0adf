//! Where a command's shell looks for programs.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cheliped_plugin::ToolContext;

use crate::ShellConfig;
use crate::sandbox::Grants;

pub(super) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// The `PATH` that starts with `bridge` and ends with what has been installed in `home`. The
/// sandbox of an owner gains its folders, and any other folder that it lacks is left out. Blocks.
pub(super) fn search_path(
    bridge: Option<&PathBuf>,
    home: &Path,
    config: &ShellConfig,
    grants: Option<&mut Grants>,
    context: &ToolContext,
) -> Result<OsString, env::JoinPathsError> {
    let base = env::split_paths(config.env.get("PATH").map_or(SYSTEM_PATH, String::as_str));
    let named = bridge.into_iter().chain(&config.path_prepend).cloned().chain(base);
    let mut folders = Vec::from_iter(named.filter(|folder| folder.is_absolute()));
    if let Some(grants) = grants {
        let lacking = Vec::from_iter(folders.extract_if(.., |folder| !grants.cover(folder)));
        if folders.is_empty() {
            folders.extend(env::split_paths(SYSTEM_PATH));
        }
        let closed = config.private.iter().chain([&config.temp_dir]).map(PathBuf::as_path);
        let closed =
            Vec::from_iter(closed.chain(config.env.get("HOME").map(Path::new)).chain([home]));
        // Last, since a version manager's stand-in fails without the rest of its installation.
        let is_added =
            |it: &PathBuf| context.principal.is_owner() && grants.add_programs(it, &closed);
        folders.extend(lacking.into_iter().filter(is_added));
    }
    folders.extend(Some(home.join(".local/bin")).filter(|own| env::join_paths([own]).is_ok()));
    env::join_paths(folders)
}
