//! Every store port on one SQLite file, for one process.
//!
//! A write is on disk when it returns (WAL, `synchronous=FULL`). One thread does all writing, and
//! commits whatever has queued up together, so concurrent turns share their syncs. Reads go on
//! beside it.
//!
//! ```
//! use cheliped_sqlite::{OpenError, Sqlite};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("state.db");
//! let store = Sqlite::open(&path).await?;
//! assert!(matches!(Sqlite::open(&path).await, Err(OpenError::InUse(_))));
//! store.close().await;
//! # Ok(())
//! # }
//! ```

mod backup;
mod blobs;
mod dump;
mod file;
mod listing;
mod open;
mod outbox;
mod purge;
mod queue;
mod reader;
mod records;
mod reserve;
mod rows;
mod runs;
mod sessions;
mod writer;

use std::path::Path;
use std::sync::Arc;

use cheliped_store::Clock;

pub use self::backup::BackupError;
pub use self::open::{OpenError, SqliteOptions};
use self::reader::Reader;
use self::writer::Writer;

/// An open store. Clones share it, and it closes when the last is dropped.
#[derive(Debug, Clone)]
pub struct Sqlite {
    writer: Writer,
    /// For rows and ranges of rows that are asked for by key.
    lookups: Reader,
    /// For lists and files, so that a search does not hold up every turn.
    scans: Reader,
    clock: Arc<dyn Clock>,
    path: Arc<Path>,
}

impl Sqlite {
    /// Opens or creates the store at `path`, with the default [`SqliteOptions`].
    ///
    /// # Errors
    ///
    /// Fails as [`SqliteOptions::open`] does.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        SqliteOptions::default().open(path).await
    }

    /// Finishes the writes in progress and gives up the file's lock. Later calls on any clone fail.
    pub async fn close(&self) {
        self.lookups.close().await;
        self.scans.close().await;
        self.writer.close().await;
    }
}
