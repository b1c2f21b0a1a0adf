//! Keeping what has been read from a workspace for as long as its files stay as they were. A look at
//! a file's times costs much less than reading it. Everything here blocks.

mod watch;

use std::collections::HashMap;
use std::fs::Metadata;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use self::watch::Watch;

/// The most results of one kind that are kept.
const MAX_KEPT: usize = 64;
/// A result that rests on fewer paths is as cheap to make again.
const MIN_PATHS: usize = 16;
/// From this many paths on, the system is asked to report changes.
const MANY_PATHS: usize = 128;

/// What tells one state of a file or a folder from the next.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    /// The device and the inode.
    identity: (u64, u64),
    length: u64,
    changed_at: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let (identity, changed_at) = identity_and_time(&metadata)?;
        Some(Self { identity, length: metadata.len(), changed_at })
    }

    /// False while a further change could get the same time, since file systems' clocks are coarse.
    fn is_settled(&self, now: SystemTime) -> bool {
        let since_1970 = self.changed_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tick = Duration::from_millis(if since_1970.subsec_nanos() == 0 { 2000 } else { 20 });
        now.duration_since(self.changed_at).is_ok_and(|age| age > tick)
    }
}

/// The time is that of the inode's last change, which no program can set back.
#[cfg(unix)]
fn identity_and_time(metadata: &Metadata) -> Option<((u64, u64), SystemTime)> {
    use std::os::unix::fs::MetadataExt;
    let since_1970 =
        Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    Some(((metadata.dev(), metadata.ino()), SystemTime::UNIX_EPOCH.checked_add(since_1970)?))
}

#[cfg(not(unix))]
fn identity_and_time(metadata: &Metadata) -> Option<((u64, u64), SystemTime)> {
    Some(((0, 0), metadata.modified().ok()?))
}

/// The paths that a result rests on, each as it was before it was read.
#[derive(Default)]
pub(crate) struct Basis {
    paths: Vec<(PathBuf, Option<Stamp>)>,
    /// Folders of which only the names of their entries matter. There may be thousands.
    folders: Vec<(PathBuf, Option<Stamp>)>,
    /// Those of the folders that were in a settled state, and had none of the names sought.
    lacking: HashMap<PathBuf, Stamp>,
    /// The same from the read before, which need no second search while they stay as they were.
    lacked: HashMap<PathBuf, Stamp>,
    watch: Option<Watch>,
    is_doubtful: bool,
}

impl Basis {
    /// Notes `path`, which need not exist. Call this before reading it.
    pub(crate) fn path(&mut self, path: PathBuf) {
        let stamp = self.stamp(&path);
        self.paths.push((path, stamp));
    }

    /// Notes the folder `path`, and says whether it has an entry with one of `names`, which must be
    /// the same for each read.
    pub(crate) fn has_entry(&mut self, path: &Path, names: &[&str]) -> bool {
        let now = SystemTime::now();
        let stamp = self.stamp(path);
        let is_known = stamp.is_some() && self.lacked.remove(path) == stamp;
        let has = !is_known && names.iter().any(|name| path.join(name).symlink_metadata().is_ok());
        let lacking = stamp.filter(|stamp| !has && stamp.is_settled(now));
        self.lacking.extend(lacking.map(|stamp| (path.into(), stamp)));
        self.folders.push((path.into(), stamp));
        has
    }

    fn stamp(&mut self, path: &Path) -> Option<Stamp> {
        let now = SystemTime::now();
        Stamp::of(path).inspect(|stamp| self.is_doubtful |= !stamp.is_settled(now))
    }

    fn holds(&mut self) -> bool {
        let is_same = |(path, stamp): &(PathBuf, Option<Stamp>)| Stamp::of(path) == *stamp;
        if !self.paths.iter().all(is_same) {
            return false;
        }
        if self.watch.is_none() && self.folders.len() >= MANY_PATHS {
            self.watch = Some(Watch::of(self.folders.iter().map(|(path, _)| path.as_path())));
        }
        self.watch.as_mut().is_some_and(Watch::is_quiet) || self.folders.iter().all(is_same)
    }
}

type Entry<T> = Arc<Mutex<(Basis, Arc<T>)>>;

/// Results by their keys.
pub(crate) struct Unchanged<K, T>(Mutex<HashMap<K, Entry<T>>>);

impl<K, T> Default for Unchanged<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, T> Unchanged<K, T> {
    /// What `read` returns now. It is called only if a path of its last basis has changed.
    pub(crate) fn get(&self, key: K, read: impl FnOnce(&mut Basis) -> T) -> Arc<T> {
        let mut basis = Basis::default();
        let kept = self.0.lock().get(&key).cloned();
        if let Some(kept) = kept {
            let (earlier, result) = &mut *kept.lock();
            // A watch reports each change only once, and another turn may hold this entry too.
            earlier.is_doubtful = earlier.is_doubtful || !earlier.holds();
            if !earlier.is_doubtful {
                return result.clone();
            }
            basis.lacked = std::mem::take(&mut earlier.lacking);
        }
        let result = Arc::new(read(&mut basis));
        basis.lacked = HashMap::new();
        let mut all = self.0.lock();
        let mut dropped = Vec::from_iter(all.remove(&key));
        if basis.paths.len() + basis.folders.len() >= MIN_PATHS {
            if all.len() >= MAX_KEPT {
                dropped.extend(all.drain().map(|(_, entry)| entry));
            }
            all.insert(key, Arc::new(Mutex::new((basis, result.clone()))));
        }
        // Closing a watch takes milliseconds, which other turns need not wait for.
        drop(all);
        drop(dropped);
        result
    }
}
