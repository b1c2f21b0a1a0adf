//! The home folder that a principal's commands keep from one to the next.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use cheliped_plugin::HOME_FOLDER;

/// What a new home holds. Logins must not end up in a commit of the workspace, and git commits
/// nothing without an identity. A `~/.gitconfig` outranks this one.
const FILES: [(&str, &str); 2] = [
    (".gitignore", "*\n"),
    (".config/git/config", "[user]\n\tname = Agent\n\temail = agent@cheliped.invalid\n"),
];

/// Returns the home in `folder`, and makes it if it is not there. Each of the `granted` paths that
/// lies in the gateway's `real_home` gets a link, so that `~` finds it. Blocks.
pub(super) fn prepare<'a>(
    folder: &Path,
    real_home: Option<&Path>,
    granted: impl Iterator<Item = &'a PathBuf>,
) -> io::Result<PathBuf> {
    // Through a handle, since a command may have left links here.
    let parent = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    let is_new = match parent.create_dir(HOME_FOLDER) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
        made => made.map(|()| true)?,
    };
    let home = parent.open_dir(HOME_FOLDER)?;
    let make_parent = |path: &Path| {
        path.parent()
            .filter(|it| it.file_name().is_some())
            .map_or(Ok(()), |it| home.create_dir_all(it))
    };
    for (name, text) in FILES.into_iter().filter(|_| is_new) {
        make_parent(Path::new(name))?;
        home.write(name, text)?;
    }
    for path in granted {
        let inner = real_home.and_then(|real| path.strip_prefix(real).ok());
        if let Some(inner) = inner.filter(|inner| inner.file_name().is_some()) {
            // What is there already stays.
            let _ = make_parent(inner).and_then(|()| home.symlink_contents(path, inner));
        }
    }
    Ok(folder.join(HOME_FOLDER))
}
