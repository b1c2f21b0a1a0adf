//! Ridding the file and its write-ahead log of what has been deleted.
//!
//! Only `VACUUM` does that in full. `secure_delete` misses the copies of a row that stay behind in
//! the unused part of a page when SQLite moves the row to another, and it would slow every turn.

use cheliped_store::StoreError;
use rusqlite::Connection;

use crate::reserve::Reserve;
use crate::rows::store_error;

pub(crate) fn purge(db: &Connection, reserve: &Reserve) -> Result<(), StoreError> {
    reserve.release(db).map_err(|error| store_error(&error))?;
    let rewritten = rewrite(db);
    rewritten.and(reserve.hold(db).map_err(|error| store_error(&error)))
}

fn rewrite(db: &Connection) -> Result<(), StoreError> {
    // A reader that keeps the log from being emptied would have it grow by a whole copy in vain.
    empty_log(db)?;
    let vacuumed = db.execute_batch("VACUUM").map_err(|error| store_error(&error));
    // A copy that did not fit has filled the disk with its log.
    vacuumed.and(empty_log(db))
}

fn empty_log(db: &Connection) -> Result<(), StoreError> {
    match db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)) {
        Ok(false) => Ok(()),
        Ok(true) => Err(StoreError::Unavailable(
            "a long read, such as a backup, still needs the write-ahead log".into(),
        )),
        Err(error) => Err(store_error(&error)),
    }
}
