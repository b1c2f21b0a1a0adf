//! Putting the files of a backup in their places, without replacing any.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};

use super::archive::{self, Entry, Kind, Name};
use super::place::{Bases, PortablePath, beneath};
use super::{VOLATILE, sync_folder};

/// What restoring a backup would do. Making a plan checks the whole backup, and writes nothing.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) has_store: bool,
    /// The paths of the backup's files and folders on this machine.
    pub(super) places: Vec<PathBuf>,
    /// The paths at which there is something other than what the backup has.
    pub(super) conflicts: BTreeSet<PathBuf>,
    /// What is not there yet.
    missing: BTreeMap<PathBuf, Entry>,
}

impl Plan {
    /// The plan for a backup that is nothing but the store.
    pub(super) fn of_store() -> Self {
        Self { has_store: true, ..Self::default() }
    }

    pub(super) fn new(file: &Path, bases: &Bases) -> anyhow::Result<Self> {
        let mut plan = Self::default();
        let mut folders = BTreeSet::new();
        let places = archive::read(file, |places, entry, contents| {
            let Name::Within { rest, .. } = &entry.name else {
                plan.has_store = true;
                return Ok(());
            };
            let path = destination(places, &entry.name, bases)?;
            let is_place = rest.as_os_str().is_empty();
            let parent = path.parent().unwrap_or(&path);
            // Its parent could otherwise be a link, of the backup's own or on the disk.
            ensure!(is_place || folders.contains(parent), "{} leaves its folder", path.display());
            let is_volatile = VOLATILE.iter().any(|name| path == bases.state_dir().join(name));
            ensure!(!is_volatile, "{} is no file that a backup holds", path.display());
            if entry.kind == Kind::Folder {
                folders.insert(path.clone());
            }
            // The user may have put a link in the stead of a place, and nobody else can have.
            let found = if is_place && path.exists() { path.canonicalize()? } else { path.clone() };
            if !is_place && plan.conflicts.contains(parent) {
                plan.conflicts.insert(path);
            } else if is_absent(&found)
                .with_context(|| format!("cannot read {}", path.display()))?
            {
                let shown = path.display().to_string();
                ensure!(plan.missing.insert(path, entry.clone()).is_none(), "it has {shown} twice");
            } else if !is_same(&found, &entry.kind, contents)? {
                plan.conflicts.insert(path);
            }
            Ok(())
        })?;
        plan.places = places.iter().map(|place| place.path(bases)).collect::<Result<_, _>>()?;
        Ok(plan)
    }

    /// Writes what is missing, and the store to `store`. Each file appears whole or not at all, so
    /// a restore that was interrupted can be run again.
    pub(super) fn apply(&self, file: &Path, bases: &Bases, store: &Path) -> anyhow::Result<()> {
        let writing = |path: &Path| format!("cannot write {}", path.display());
        let mut parents = BTreeSet::new();
        for (path, entry) in &self.missing {
            let parent = path.parent().unwrap_or(path);
            create_folder(parent, 0o700).with_context(|| writing(parent))?;
            parents.insert(parent);
            if entry.kind == Kind::Folder {
                create_folder(path, entry.mode | 0o700).with_context(|| writing(path))?;
            }
        }
        archive::read(file, |places, entry, contents| {
            let path = match entry.name {
                Name::Store => store.to_owned(),
                Name::Within { .. } => destination(places, &entry.name, bases)?,
            };
            if entry.kind == Kind::File && (path == store || self.missing.contains_key(&path)) {
                write_file(&path, entry, contents).with_context(|| writing(&path))?;
            }
            Ok(())
        })?;
        // Links come last, so that nothing is written through one.
        for (path, entry) in &self.missing {
            if let Kind::Link(target) = &entry.kind {
                create_link(target, path).with_context(|| writing(path))?;
            }
        }
        Ok(parents.into_iter().try_for_each(sync_folder)?)
    }
}

fn destination(places: &[PortablePath], name: &Name, bases: &Bases) -> anyhow::Result<PathBuf> {
    let Name::Within { place, rest } = name else {
        return Ok(bases.state_dir().join(super::STORE));
    };
    let place = places.get(*place).context("it has an entry that its manifest lacks")?;
    Ok(beneath(&place.path(bases)?, rest))
}

fn is_absent(path: &Path) -> io::Result<bool> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        found => found.map(|_| false),
    }
}

fn is_same(path: &Path, kind: &Kind, contents: &mut dyn Read) -> io::Result<bool> {
    let found = path.symlink_metadata()?;
    Ok(match kind {
        Kind::Folder => found.is_dir(),
        Kind::Link(target) => found.is_symlink() && path.read_link()? == *target,
        Kind::File => {
            found.is_file() && archive::digest(File::open(path)?)? == archive::digest(contents)?
        }
    })
}

pub(super) fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, mode);
    builder.recursive(true).create(path)
}

fn write_file(path: &Path, entry: &Entry, contents: &mut dyn Read) -> io::Result<()> {
    let mut partial = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::copy(contents, &mut partial)?;
    let file = partial.as_file();
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(entry.mode))?;
    if let Some(modified) = UNIX_EPOCH.checked_add(Duration::from_secs(entry.modified)) {
        file.set_modified(modified)?;
    }
    file.sync_all()?;
    partial.persist_noclobber(path).map(drop).map_err(|error| error.error)
}

#[cfg(unix)]
fn create_link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn create_link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it is a symbolic link"))
}
