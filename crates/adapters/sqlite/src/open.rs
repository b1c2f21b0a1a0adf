//! Taking the file: its lock, its settings, its migrations, and its last holder's leases.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_store::{BoxError, Clock, SystemClock};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::file::{connect, private_file};
use crate::reserve::Reserve;
use crate::{Reader, Sqlite, Writer, runs};

/// A released migration is never edited. The file's `user_version` counts those that it has had.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_initial.sql"),
    concat!(
        include_str!("../migrations/002_erasing.sql"),
        include_str!("../migrations/002_search.sql")
    ),
];
/// "CHLP", in the file's header.
const APPLICATION_ID: i64 = 0x4348_4c50;

/// Why a store cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// Another process, or another [`Sqlite`] in this one, has the store open.
    #[error("{} is in use by another gateway", .0.display())]
    InUse(PathBuf),
    /// A later release wrote the file. The file has not been changed.
    #[error("{} has format {found}, and this release reads up to format {}; upgrade Cheliped", path.display(), MIGRATIONS.len())]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
        /// The file's format version.
        found: usize,
    },
    /// The file is not ours, or the system refused.
    #[error("cannot open {}: {cause}", path.display())]
    #[non_exhaustive]
    Failed {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: BoxError,
    },
}

/// How to open a [`Sqlite`] store.
#[derive(Debug, Clone)]
pub struct SqliteOptions {
    clock: Arc<dyn Clock>,
    max_bytes: Option<u64>,
}

impl Default for SqliteOptions {
    fn default() -> Self {
        Self { clock: Arc::new(SystemClock), max_bytes: None }
    }
}

impl SqliteOptions {
    /// Measures leases and expiry on `clock`. The default is the system's clock.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Refuses writes that would grow the file past `max_bytes`, as a full disk does. The last
    /// sixteenth of that is kept for erasing a session. By default there is no limit.
    #[must_use]
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes: Some(max_bytes), ..self }
    }

    /// Opens or creates the store at `path`, and brings it up to this release's format.
    ///
    /// The store holds a lock on `<path>.lock` while it is open. Whoever held that lock before is
    /// therefore gone, and their runs can be taken over at once.
    ///
    /// # Errors
    ///
    /// Fails if the store is in use, has a later format, is another program's database, or cannot
    /// be written.
    pub async fn open(self, path: impl AsRef<Path>) -> Result<Sqlite, OpenError> {
        blocking(path.as_ref(), move |path| self.open_blocking(path)).await
    }

    fn open_blocking(self, path: &Path) -> Result<Sqlite, BoxError> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let lock = lock(path)?;
        // SQLite gives its journals the permissions of the file that it finds.
        private_file(path)?;

        let reserve = Reserve::new(path, self.max_bytes);
        let db = match prepare(path) {
            // The gateway has to start on a full disk, since only it can erase a session.
            Err(error) if may_lack_room(&error) && reserve.remove_file() => prepare(path)?,
            other => other?,
        };
        reserve.hold(&db)?;
        Ok(Sqlite {
            writer: Writer::start(db, reserve, lock)?,
            lookups: Reader::start(path)?,
            scans: Reader::start(path)?,
            clock: self.clock,
            path: path.into(),
        })
    }
}

/// Connects for writing, migrates the file, and ends the leases of its last holder.
fn prepare(path: &Path) -> Result<Connection, BoxError> {
    let mut db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let format = format_of(&db)?;
    let pending =
        MIGRATIONS.get(format..).ok_or(OpenError::Newer { path: path.into(), found: format })?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216")?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (migration, format) in pending.iter().zip(format + 1..) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", format)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    runs::expire_leases(&transaction)?;
    crate::outbox::expire_leases(&transaction)?;
    transaction.commit()?;
    Ok(db)
}

/// SQLite reports a journal's index that it cannot extend as a failure of I/O.
fn may_lack_room(error: &BoxError) -> bool {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

/// Does `work` on the file, on one of tokio's blocking threads.
pub(crate) async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T, BoxError> + Send + 'static,
) -> Result<T, OpenError> {
    let owned = path.to_owned();
    let task = tokio::task::spawn_blocking(move || work(&owned));
    task.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| match error.downcast() {
        Ok(known) => *known,
        Err(cause) => OpenError::Failed { path: path.into(), cause },
    })
}

pub(crate) fn lock(path: &Path) -> Result<File, BoxError> {
    let lock = private_file(&path.with_added_extension("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.into()).into()),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub(crate) fn format_of(db: &Connection) -> Result<usize, BoxError> {
    let id: i64 = db.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let is_empty = !db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
    if id != APPLICATION_ID && !is_empty {
        return Err("it is another program's database".into());
    }
    Ok(db.pragma_query_value(None, "user_version", |row| row.get(0))?)
}
