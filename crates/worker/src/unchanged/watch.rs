//! Linux's reports of changes to many folders, which spare a turn the look at each.

use std::path::Path;
use std::time::{Duration, Instant};

/// Another machine's change to a shared file system is not reported, so the folders are still looked
/// at this often.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

pub(super) struct Watch {
    /// `None` if the system gives no reports, or has no room for so many.
    reports: Option<system::Reports>,
    looked_at: Option<Instant>,
}

impl Watch {
    pub(super) fn of<'a>(folders: impl Iterator<Item = &'a Path>) -> Self {
        Self { reports: system::Reports::of(folders), looked_at: None }
    }

    /// True if no entry has come or gone since this last returned false.
    pub(super) fn is_quiet(&mut self) -> bool {
        let has_no_report = self.reports.as_ref().is_some_and(|reports| !reports.take_all());
        let is_quiet = has_no_report && self.looked_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR);
        if !is_quiet {
            self.looked_at = Some(Instant::now());
        }
        is_quiet
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    pub(super) struct Reports(OwnedFd);

    impl Reports {
        pub(super) fn of<'a>(folders: impl Iterator<Item = &'a Path>) -> Option<Self> {
            let reports = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let changes = entries | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
            for folder in folders {
                inotify::add_watch(&reports, folder, changes).ok()?;
            }
            Some(Self(reports))
        }

        /// Says whether there were any.
        pub(super) fn take_all(&self) -> bool {
            let mut buffer = [0; 4096];
            let read = || rustix::io::read(&self.0, &mut buffer).ok().filter(|bytes| *bytes > 0);
            std::iter::from_fn(read).count() > 0
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(super) enum Reports {}

    impl Reports {
        pub(super) fn of<'a>(_: impl Iterator<Item = &'a std::path::Path>) -> Option<Self> {
            None
        }

        pub(super) fn take_all(&self) -> bool {
            match *self {}
        }
    }
}
