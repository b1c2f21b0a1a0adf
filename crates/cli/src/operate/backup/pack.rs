//! Writing files and folders into a backup while agents work in them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Context;
use cap_std::fs::{Dir, Metadata};

use super::archive::{self, Entry, Kind, Name, Writer};
use super::place::{PortablePath, beneath};
use super::sync_folder;

/// What goes into a backup.
pub(super) struct Contents {
    /// A checked copy of the SQLite store.
    pub(super) store: Option<PathBuf>,
    /// Each file or folder, with its path on this machine.
    pub(super) places: Vec<(PortablePath, PathBuf)>,
    /// The paths to leave out of the folders.
    pub(super) excluded: Vec<PathBuf>,
}

impl Contents {
    /// Writes the backup in the folder `scratch`, and returns its size. It gets the name `target`
    /// only once it has been read back and is on disk.
    pub(super) fn write(&self, scratch: &Path, target: &Path) -> anyhow::Result<u64> {
        // Only its owner can read a temporary file.
        let partial = tempfile::NamedTempFile::new_in(scratch)?;
        let places = self.places.iter().map(|(place, _)| place.clone()).collect();
        let mut writer = Writer::begin(partial.as_file(), places)?;
        if let Some(store) = &self.store {
            add_file(&mut writer, Name::Store, cap_std::fs::File::from_std(File::open(store)?))?;
        }
        for (place, (_, path)) in self.places.iter().enumerate() {
            self.add_place(&mut writer, place, path)?;
        }
        writer.finish()?;
        partial.as_file().sync_all()?;
        archive::read(partial.path(), |_, _, _| Ok(()))?;

        let file = partial.persist_noclobber(target).map_err(|error| error.error)?;
        sync_folder(target.parent().unwrap_or(target))?;
        Ok(file.metadata()?.len())
    }

    /// A command may put links into a workspace at any time, so all within a folder is reached
    /// through a handle on that folder.
    fn add_place(&self, writer: &mut Writer<'_>, place: usize, path: &Path) -> anyhow::Result<()> {
        let copying = |rest: &Path| format!("cannot copy {}", beneath(path, rest).display());
        let top = PathBuf::new();
        if path.is_file() {
            let file = File::open(path).map(cap_std::fs::File::from_std);
            let name = Name::Within { place, rest: top.clone() };
            return file
                .and_then(|file| add_file(writer, name, file))
                .with_context(|| copying(&top));
        }
        let root = Dir::open_ambient_dir(path, cap_std::ambient_authority())
            .with_context(|| copying(&top))?;
        let mut waiting = vec![top];
        while let Some(rest) = waiting.pop() {
            let children = match add_entry(writer, &root, place, &rest) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                added => added.with_context(|| copying(&rest))?,
            };
            waiting.extend(children.into_iter().filter(|child| self.is_wanted(&path.join(child))));
        }
        Ok(())
    }

    /// A place that lies in another is added once, as itself. A link on the way to it is left out,
    /// since a restore writes through no link.
    fn is_wanted(&self, path: &Path) -> bool {
        let stands_for =
            |place: &PathBuf| place == path || (place.starts_with(path) && path.is_symlink());
        !self.places.iter().any(|(_, place)| stands_for(place))
            && !self.excluded.iter().any(|excluded| excluded == path)
    }
}

/// Adds what is at `rest` in `root`, and returns the paths of its children. Sockets, pipes and
/// devices hold nothing to keep.
fn add_entry(
    writer: &mut Writer<'_>,
    root: &Dir,
    place: usize,
    rest: &Path,
) -> io::Result<Vec<PathBuf>> {
    let path = beneath(Path::new("."), rest);
    let name = Name::Within { place, rest: rest.to_owned() };
    let metadata = root.symlink_metadata(&path)?;
    if metadata.is_dir() {
        let children = root.read_dir(&path)?.map(|child| Ok(rest.join(child?.file_name())));
        let children = children.collect::<io::Result<_>>()?;
        writer.add(&entry(name, Kind::Folder, &metadata), io::empty())?;
        return Ok(children);
    } else if metadata.is_symlink() {
        let target = root.read_link_contents(&path)?;
        writer.add(&entry(name, Kind::Link(target), &metadata), io::empty())?;
    } else if metadata.is_file() {
        add_file(writer, name, root.open(&path)?)?;
    }
    Ok(Vec::new())
}

fn add_file(writer: &mut Writer<'_>, name: Name, file: cap_std::fs::File) -> io::Result<()> {
    let metadata = file.metadata()?;
    // A log may grow faster than it is read.
    writer.add(&entry(name, Kind::File, &metadata), file.take(metadata.len()))
}

fn entry(name: Name, kind: Kind, metadata: &Metadata) -> Entry {
    #[cfg(unix)]
    let mode = cap_std::fs::MetadataExt::mode(metadata) & 0o777;
    #[cfg(not(unix))]
    let mode = 0o700;
    let since = |time: cap_std::time::SystemTime| time.into_std().duration_since(UNIX_EPOCH).ok();
    let modified = metadata.modified().ok().and_then(since).unwrap_or_default().as_secs();
    Entry { name, kind, mode, modified }
}
