//! Copying the file while it is in use.

use std::fs::{self, File};
use std::path::Path;

use cheliped_store::BoxError;
use rusqlite::OpenFlags;

use crate::file::{connect, private_file};
use crate::open::{blocking, format_of};
use crate::{OpenError, Sqlite};

/// Why there is no backup.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// The store cannot be read.
    #[error(transparent)]
    Source(#[from] OpenError),
    /// The copy cannot be made, or did not pass its check. Nothing is left of it.
    #[error("cannot write the backup: {0}")]
    Copy(BoxError),
}

impl Sqlite {
    /// Copies the store at `source`, as of one instant, to the new file `target`, and returns its
    /// size. Another process may have the store open, and its writes go on meanwhile.
    ///
    /// The copy is a store like any other. It gets its name only once it has been checked and is
    /// on disk, and only its owner can read it.
    ///
    /// # Errors
    ///
    /// Fails if `source` cannot be read, or if the copy cannot be written or fails its check.
    pub async fn backup_file(
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
    ) -> Result<u64, BackupError> {
        let target = target.as_ref().to_owned();
        let copied = blocking(source.as_ref(), move |source| {
            source.metadata()?;
            let db = connect(source, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            format_of(&db)?;
            Ok(copy(&db, &target))
        });
        copied.await?.map_err(BackupError::Copy)
    }
}

fn copy(db: &rusqlite::Connection, target: &Path) -> Result<u64, BoxError> {
    // SQLite would read a relative name that starts with `file:` as an address.
    let target = std::path::absolute(target)?;
    if target.symlink_metadata().is_ok() {
        return Err(format!("{} exists already", target.display()).into());
    }
    let partial = target.with_added_extension(format!("{}.partial", std::process::id()));
    let file = private_file(&partial).map_err(|error| format!("{}: {error}", target.display()))?;
    let write = || {
        db.execute("VACUUM INTO ?", [partial.to_str().ok_or("its path is not UTF-8")?])?;
        verify(&partial)?;
        file.sync_all()?;
        fs::rename(&partial, &target)?;
        if let Some(folder) = target.parent().filter(|_| cfg!(unix)) {
            File::open(folder)?.sync_all()?;
        }
        Ok(file.metadata()?.len())
    };
    write().inspect_err(|_| _ = fs::remove_file(&partial))
}

fn verify(path: &Path) -> Result<(), BoxError> {
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    match (verdict.as_str(), format_of(&db)?) {
        ("ok", 1..) => Ok(()),
        ("ok", _) => Err("the store has never been written to".into()),
        _ => Err(format!("the copy is damaged: {verdict}").into()),
    }
}
