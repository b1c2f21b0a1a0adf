//! Listing folders. No link is followed, so a walk cannot loop.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::FileType;
use cheliped_plugin::{HOME_FOLDER, ToolError};
use globset::{GlobBuilder, GlobSet};

use super::page::Page;
use super::path::{ConfinedPath, or_dot};

const MAX_ENTRIES: usize = 100_000;
const MAX_GLOB_BYTES: usize = 1000;
/// Folders that are entered only when a walk starts there. Most hold other conversations' files,
/// and a home holds logins.
const SKIPPED: [&str; 7] =
    [".git", "node_modules", ".sessions", ".guests", ".users", ".sandbox", HOME_FOLDER];

/// What is under a folder, in order of path.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) entries: Vec<Entry>,
    is_cut: bool,
    unreadable: usize,
}

pub(super) struct Entry {
    /// The entry's path, relative to the confining folder.
    pub(super) path: PathBuf,
    pub(super) kind: FileType,
}

impl Listing {
    /// What is directly in the folder.
    pub(super) fn shallow(place: &ConfinedPath) -> io::Result<Self> {
        Self::walk(place, |_| false)
    }

    /// All that is under the folder, or the file itself if it is one.
    pub(super) fn deep(place: &ConfinedPath) -> io::Result<Self> {
        let kind = place.dir.metadata(or_dot(&place.path))?.file_type();
        if kind.is_file() {
            let entries = vec![Entry { path: place.path.clone(), kind }];
            return Ok(Self { entries, ..Self::default() });
        }
        Self::walk(place, |folder| !SKIPPED.iter().any(|name| folder.ends_with(name)))
    }

    fn walk(place: &ConfinedPath, enters: impl Fn(&Path) -> bool) -> io::Result<Self> {
        let mut listing = Self::default();
        let mut folders = VecDeque::from([place.path.clone()]);
        while !listing.is_cut
            && let Some(folder) = folders.pop_front()
        {
            let known = listing.entries.len();
            match listing.add(place, &folder) {
                Err(error) if folder == place.path => return Err(error),
                Err(_) => listing.unreadable += 1,
                Ok(()) => {}
            }
            place.go_on()?;
            let found = listing.entries.split_at(known).1.iter();
            let found = found.filter(|entry| entry.kind.is_dir() && enters(&entry.path));
            folders.extend(found.map(|entry| entry.path.clone()));
        }
        listing.entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(listing)
    }

    fn add(&mut self, place: &ConfinedPath, folder: &Path) -> io::Result<()> {
        for entry in place.dir.read_dir(or_dot(folder))? {
            place.go_on()?;
            if self.entries.len() == MAX_ENTRIES {
                self.is_cut = true;
                break;
            }
            let entry = entry?;
            self.entries
                .push(Entry { path: folder.join(entry.file_name()), kind: entry.file_type()? });
        }
        Ok(())
    }

    /// Tells of what the walk did not see.
    pub(super) fn note_gaps(&self, page: &mut Page) {
        if self.is_cut {
            page.note(&format!("Only {MAX_ENTRIES} entries were looked at. Give a narrower path."));
        }
        if self.unreadable > 0 {
            page.note(&format!("Folders that cannot be read: {}.", self.unreadable));
        }
    }
}

impl Entry {
    /// What follows the entry's name in a list.
    pub(super) fn suffix(&self) -> &'static str {
        if self.kind.is_dir() { "/" } else { "" }
    }
}

/// A pattern for paths. One without a slash is for names, at any depth.
pub(super) struct Glob(GlobSet);

impl Glob {
    pub(super) fn new(pattern: &str) -> Result<Self, ToolError> {
        // Compiling recurses into nested braces.
        if pattern.len() > MAX_GLOB_BYTES {
            return Err(ToolError::new(format!("the glob has more than {MAX_GLOB_BYTES} bytes")));
        }
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let pattern = format!("{depth}{}", pattern.trim_start_matches("./"));
        // A set reports a pattern too large to compile, where a single matcher panics.
        Ok(Self(GlobSet::new([GlobBuilder::new(&pattern).literal_separator(true).build()?])?))
    }

    /// Whether `entry` matches, as seen from the folder searched or from the workspace.
    pub(super) fn matches(&self, place: &ConfinedPath, entry: &Entry) -> bool {
        self.0.is_match(&entry.path)
            || entry.path.strip_prefix(&place.path).is_ok_and(|below| self.0.is_match(below))
    }
}
