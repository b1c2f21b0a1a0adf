//! The files that go into a prompt, in folders in which commands may have left links. Every function
//! here blocks.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};

const MAX_LISTED: usize = 2000;

/// The start of the file `relative` under `root`, with line ends made plain. `None` unless it is a
/// file that is really there: a link must not carry something else of this machine to a model.
pub fn read(root: &Path, relative: &Path, max_bytes: usize) -> Option<String> {
    let path = root.join(relative);
    let path = path.is_file().then(|| path.canonicalize().ok())??;
    let real_root = root.canonicalize().ok()?;
    let Ok(inside) = path.strip_prefix(&real_root) else {
        tracing::warn!(file = %root.join(relative).display(), "ignoring a link that leads out of its folder");
        return None;
    };
    // Through a handle on the folder, since a command may swap the file for a link at any moment.
    let folder = Dir::open_ambient_dir(&real_root, cap_std::ambient_authority()).ok()?;
    let mut options = OpenOptions::new();
    // Opening a pipe would wait for a writer.
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = folder.open_with(inside, options.read(true)).ok()?;
    let mut bytes = Vec::new();
    file.take(max_bytes as u64).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

/// Gives the file `name` in `root` its new `text`, whole or not at all. A link of that name is
/// replaced, and not followed.
///
/// # Errors
///
/// Fails if the file cannot be written.
pub fn replace(root: &Path, name: &str, text: &str) -> io::Result<()> {
    let folder = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    let draft = format!(".{name}.{}", uuid::Uuid::new_v4());
    let written = folder
        .open_with(&draft, OpenOptions::new().write(true).create_new(true))
        .and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            folder.rename(&draft, &folder, name)
        });
    written.inspect_err(|_| _ = folder.remove_file(&draft))
}

/// The names of the folders in `parent`, sorted.
pub(crate) fn folders(parent: &Path) -> Vec<String> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten().take(MAX_LISTED);
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut names: Vec<_> =
        folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
