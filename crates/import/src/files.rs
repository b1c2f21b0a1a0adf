//! The config file, and copies of folders. Everything here blocks, and nothing of the user's is
//! overwritten.

use std::fs;
use std::path::{Path, PathBuf};

use cheliped_config::openclaw::is_starter;
use cheliped_config::private_files::{create_private_dir, create_private_file};

use crate::disk::names_in;
use crate::{ImportError, Kind, Outcome, Report};

/// Says whether `path`, which need not exist, is in the canonical `folder`.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let real = path.ancestors().find_map(|it| it.canonicalize().ok());
    real.is_some_and(|real| real.starts_with(folder))
}

/// Writes `text` to `file`, or beside it if that holds something else.
pub(crate) fn place_config(
    file: &Path,
    text: &str,
    report: &mut Report,
) -> Result<(), ImportError> {
    let is_dry = report.dry_run;
    let holds_it = |file: &Path| fs::read(file).is_ok_and(|bytes| bytes == text.as_bytes());
    let create = |file: &Path| match is_dry || file.exists() {
        true => Ok(()),
        false => create_private_file(file, text).map_err(|error| ImportError::file(file, error)),
    };
    if holds_it(file) {
        report.add(Kind::Config, Outcome::Earlier, file.display(), "");
    } else if file.exists() {
        let numbered = (1..=u16::MAX).map(|n| file.with_extension(format!("openclaw-{n}.json")));
        let beside = { numbered }.find(|it| !it.exists() || holds_it(it)).unwrap_or_default();
        create(&beside)?;
        let why = format!(
            "{} is there already and stays; OpenClaw's goes to {}, for you to merge",
            file.display(),
            beside.display()
        );
        report.left_out(Kind::Config, "openclaw.json", why);
    } else {
        create(file)?;
        report.add(
            Kind::Config,
            Outcome::Imported,
            file.display(),
            "as one file, without comments",
        );
    }
    Ok(())
}

/// Copies a file or a folder, or only finds out what that would do.
#[derive(Default)]
pub(crate) struct Copier {
    pub(crate) writes: bool,
    /// The files that the target lacked.
    pub(crate) new: Vec<PathBuf>,
    /// The files that the target has with other content, and those that cannot be copied.
    pub(crate) passed: Vec<PathBuf>,
}

impl Copier {
    /// Copies `from` to `to`. Links below `from` stay links.
    pub(crate) fn copy(&mut self, from: &Path, to: &Path) -> Result<(), ImportError> {
        let failed = |error| ImportError::file(from, error);
        if from.is_dir() && (to.is_dir() || to.symlink_metadata().is_err()) {
            if self.writes {
                create_private_dir(to).map_err(|error| ImportError::file(to, error))?;
            }
            for name in names_in(from)? {
                let from = from.join(&name);
                let to = to.join(&name);
                if from.is_symlink() { self.link(&from, &to) } else { self.copy(&from, &to) }?;
            }
        } else if from.is_file() && (to.symlink_metadata().is_err() || is_starter(to)) {
            if self.writes {
                // A gateway that was tried before the import has left starter files.
                let _ = fs::remove_file(to);
                copy_whole(from, to).map_err(failed)?;
            }
            self.new.push(from.into());
        } else if !(from.is_file() && to.is_file() && are_equal(from, to).map_err(failed)?) {
            self.passed.push(from.into());
        }
        Ok(())
    }

    fn link(&mut self, from: &Path, to: &Path) -> Result<(), ImportError> {
        let target = from.read_link().map_err(|error| ImportError::file(from, error))?;
        if cfg!(unix) && to.symlink_metadata().is_err() {
            #[cfg(unix)]
            if self.writes {
                std::os::unix::fs::symlink(target, to)
                    .map_err(|error| ImportError::file(to, error))?;
            }
            self.new.push(from.into());
        } else if to.read_link().ok() != Some(target) {
            self.passed.push(from.into());
        }
        Ok(())
    }
}

/// A copy that is cut short must not pass for a file that was changed here.
fn copy_whole(from: &Path, to: &Path) -> std::io::Result<()> {
    let folder = to.parent().unwrap_or(Path::new(""));
    create_private_dir(folder)?;
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, copy.path())?;
    copy.persist_noclobber(to).map(drop).map_err(|error| error.error)
}

fn are_equal(one: &Path, other: &Path) -> std::io::Result<bool> {
    Ok(one.metadata()?.len() == other.metadata()?.len() && fs::read(one)? == fs::read(other)?)
}
