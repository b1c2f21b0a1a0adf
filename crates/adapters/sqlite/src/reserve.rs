//! Room that is set aside for a full store, since deleting takes some before it frees any.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::file::private_file;

/// About as much as the write-ahead log takes between two checkpoints.
const FILE_BYTES: u64 = 4 << 20;
/// One part in this many of a limit on the store's size is set aside.
const LIMIT_PARTS: u64 = 16;

/// A file of zeros beside the store, and a part of the store's own limit if it has one.
pub(crate) struct Reserve {
    file: PathBuf,
    max_bytes: Option<u64>,
}

impl Reserve {
    pub(crate) fn new(store: &Path, max_bytes: Option<u64>) -> Self {
        Self { file: store.with_added_extension("reserve"), max_bytes }
    }

    /// Sets the room aside, unless that would leave less than as much again for writing.
    pub(crate) fn hold(&self, db: &Connection) -> rusqlite::Result<()> {
        let is_held = self.file.metadata().is_ok_and(|file| file.len() == FILE_BYTES);
        if !is_held && self.write_file().is_err() {
            self.remove_file();
        }
        let Some(max_bytes) = self.max_bytes else { return Ok(()) };
        let part = max_bytes / LIMIT_PARTS;
        let pages: u64 = db.pragma_query_value(None, "page_count", |row| row.get(0))?;
        let has_room = pages * page_size(db)? + 2 * part <= max_bytes;
        limit(db, if has_room { max_bytes - part } else { max_bytes })
    }

    /// Makes the room available to writes.
    pub(crate) fn release(&self, db: &Connection) -> rusqlite::Result<()> {
        self.remove_file();
        self.max_bytes.map_or(Ok(()), |max_bytes| limit(db, max_bytes))
    }

    /// Returns whether that has freed anything.
    pub(crate) fn remove_file(&self) -> bool {
        fs::remove_file(&self.file).is_ok()
    }

    fn write_file(&self) -> io::Result<()> {
        let mut file = private_file(&self.file)?;
        io::copy(&mut io::repeat(0).take(2 * FILE_BYTES), &mut file)?;
        file.set_len(FILE_BYTES)
    }
}

fn page_size(db: &Connection) -> rusqlite::Result<u64> {
    db.pragma_query_value(None, "page_size", |row| row.get(0))
}

fn limit(db: &Connection, max_bytes: u64) -> rusqlite::Result<()> {
    db.pragma_update(None, "max_page_count", (max_bytes / page_size(db)?).max(1))
}
