use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

const MAX_LISTED: usize = 2000;

/// The start of the file `relative` under `root`, with line ends made plain. `None` unless it is a
/// file that is really there: a link must not carry something else of this machine to a model.
pub(super) fn read(root: &Path, relative: &Path, max_bytes: usize) -> Option<String> {
    let path = root.join(relative);
    let path = path.is_file().then(|| path.canonicalize().ok())??;
    if !path.starts_with(root.canonicalize().ok()?) {
        tracing::warn!(file = %root.join(relative).display(), "ignoring a link that leads out of its folder");
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(max_bytes as u64).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// The names of the folders in `parent`, sorted.
pub(super) fn folders(parent: &Path) -> Vec<String> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten().take(MAX_LISTED);
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut names: Vec<_> =
        folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
