//! Reading and replacing files through the handle on a folder.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions, Permissions};
use cheliped_plugin::CancellationToken;
use uuid::Uuid;

const MAX_LINKS: usize = 16;
const MAX_SCAN_BYTES: u64 = 256 << 20;

/// The path that a call names, and the folder that confines it.
pub(super) struct ConfinedPath<'a> {
    pub(super) dir: Dir,
    /// Relative to `dir`, and empty for `dir` itself.
    pub(super) path: PathBuf,
    /// Where `dir` is, unless it is the workspace.
    pub(super) readable_root: Option<&'a Path>,
    pub(super) stop: &'a CancellationToken,
}

/// An open file whose reads fail once the call is dropped, or has read too much of it.
pub(super) struct Reader<'a> {
    file: io::Take<File>,
    place: &'a ConfinedPath<'a>,
}

impl ConfinedPath<'_> {
    /// Fails if nobody waits for the call any more.
    pub(super) fn go_on(&self) -> io::Result<()> {
        if self.stop.is_cancelled() {
            Err(io::Error::other("the call was stopped"))
        } else {
            Ok(())
        }
    }

    /// `path` as a later call could name it.
    pub(super) fn show(&self, path: &Path) -> String {
        self.readable_root.unwrap_or(Path::new("")).join(path).display().to_string()
    }

    /// Opens a regular file.
    pub(super) fn open(&self, path: &Path) -> io::Result<Reader<'_>> {
        let mut options = OpenOptions::new();
        // Opening a pipe would wait for a writer, and a check made first could be raced.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = self.dir.open_with(or_dot(path), options.read(true))?;
        if !file.metadata()?.is_file() {
            return Err(not_a_file());
        }
        Ok(Reader { file: file.take(MAX_SCAN_BYTES), place: self })
    }

    /// All of a regular file that has at most `max_bytes`.
    pub(super) fn load(&self, path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let reader = self.open(path)?;
        let mut bytes = Vec::new();
        // The size spares reading a huge file, and the cap stops one that grows.
        if reader.file.get_ref().metadata()?.len() > max_bytes as u64
            || reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes
        {
            let message = format!("it has more than {max_bytes} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(bytes)
    }

    /// Makes `bytes` the file's content in one step, with any folders that it needs.
    pub(super) fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        self.go_on()?;
        let (path, permissions) = self.target()?;
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(not_a_file)?;
        self.dir.create_dir_all(or_dot(parent))?;
        let folder = self.dir.open_dir(or_dot(parent))?;
        let draft = format!(".{}.tmp", Uuid::new_v4().simple());
        let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        permissions
            .map_or(Ok(()), |permissions| file.set_permissions(permissions))
            .and_then(|()| file.write_all(bytes))
            .and_then(|()| file.sync_all())
            .and_then(|()| folder.rename(&draft, &folder, name))
            .inspect_err(|_| drop(folder.remove_file(&draft)))
    }

    /// The file that a write lands in, since a rename would replace a link and not follow it, and
    /// its permissions if it exists.
    fn target(&self) -> io::Result<(PathBuf, Option<Permissions>)> {
        let mut path = self.path.clone();
        for _ in 0..MAX_LINKS {
            match self.dir.symlink_metadata(or_dot(&path)) {
                Ok(found) if found.is_symlink() => {
                    path = path.with_file_name(self.dir.read_link(&path)?);
                }
                Ok(found) if !found.is_file() => return Err(not_a_file()),
                Ok(found) if found.permissions().readonly() => {
                    return Err(io::Error::other("it is read-only"));
                }
                Ok(found) => return Ok((path, Some(found.permissions()))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((path, None)),
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other("its links form a loop"))
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.place.go_on()?;
        if self.file.limit() == 0 {
            let reach = MAX_SCAN_BYTES >> 20;
            return Err(io::Error::other(format!("only its first {reach} MiB can be read")));
        }
        self.file.read(buffer)
    }
}

/// The system has no empty path.
pub(super) fn or_dot(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn not_a_file() -> io::Error {
    io::Error::other("it is not a file")
}
