//! Telling when files have been saved.

use std::collections::BTreeMap;
use std::fs::{Metadata, Permissions};
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(Clone, PartialEq)]
struct Stamp {
    modified: Option<SystemTime>,
    length: u64,
    /// With `owner`, what may mend a file that could not be read.
    permissions: Permissions,
    #[cfg(unix)]
    owner: (u32, u32),
}

impl From<Metadata> for Stamp {
    fn from(about: Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            modified: about.modified().ok(),
            length: about.len(),
            permissions: about.permissions(),
            #[cfg(unix)]
            owner: (about.uid(), about.gid()),
        }
    }
}

/// `None` for a file that is missing.
type Stamps = BTreeMap<PathBuf, Option<Stamp>>;

pub(super) struct Watch {
    /// A new list counts as a change, since its files may have changed before they were listed.
    pub(super) files: Vec<PathBuf>,
    seen: Stamps,
    reported: Stamps,
}

impl Watch {
    pub(super) fn new(files: &[PathBuf]) -> Self {
        Self { files: files.into(), seen: Stamps::new(), reported: Stamps::new() }
    }

    /// Says once of each change that it has stood since the last look.
    ///
    /// An editor may be in the middle of saving for as long as one of the files `in_force` is empty,
    /// or the first is missing. Only `.env` may well be empty for good.
    pub(super) async fn has_changed(&mut self, in_force: &[PathBuf]) -> bool {
        let before = std::mem::take(&mut self.seen);
        for file in &self.files {
            self.seen.insert(file.clone(), tokio::fs::metadata(file).await.ok().map(Stamp::from));
        }
        let stamp = |file| self.seen.get(file).and_then(Option::as_ref);
        let is_saving = in_force
            .iter()
            .filter(|file| !file.ends_with(".env"))
            .filter_map(stamp)
            .any(|stamp| stamp.length == 0)
            || in_force.first().and_then(stamp).is_none();
        let has_changed = !is_saving && self.seen == before && self.seen != self.reported;
        if has_changed {
            self.reported = before;
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn changes(watch: &mut Watch, in_force: &[PathBuf]) -> usize {
        let mut count = 0;
        for _ in 0..5 {
            count += usize::from(watch.has_changed(in_force).await);
        }
        count
    }

    #[tokio::test]
    async fn each_edit_counts_once_and_a_fix_may_be_in_a_file_that_was_only_tried() {
        let folder = tempfile::tempdir().unwrap();
        let [main, part] = ["main", "part"].map(|name| folder.path().join(name));
        let in_force = [main.clone()];
        let mut watch = Watch::new(&in_force);
        assert_eq!(changes(&mut watch, &in_force).await, 0, "missing");
        for (text, expected) in [("good", 1), ("", 0), ("includes part", 1)] {
            std::fs::write(&main, text).unwrap();
            assert_eq!(changes(&mut watch, &in_force).await, expected, "{text}");
        }

        watch.files.push(part.clone());
        assert_eq!(changes(&mut watch, &in_force).await, 1, "listed");
        assert_eq!(changes(&mut watch, &in_force).await, 0, "still broken");
        std::fs::write(&part, "").unwrap();
        assert_eq!(changes(&mut watch, &in_force).await, 1, "created");
        let mut permissions = part.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        std::fs::set_permissions(&part, permissions).unwrap();
        assert_eq!(changes(&mut watch, &in_force).await, 1, "permissions");
    }
}
