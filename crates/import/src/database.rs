//! OpenClaw's SQLite files, read from a copy.
//!
//! Even a read-only connection writes to the `-shm` file, and an immutable one misses what is still in
//! the `-wal` file.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use cheliped_store::BoxError;
use rusqlite::{Connection, Params, Row};
use tempfile::TempDir;

const ATTEMPTS: usize = 3;

pub(crate) struct Database {
    connection: Connection,
    /// Outlives the connection.
    _copy: TempDir,
}

impl Database {
    /// `None` if there is no such file. `newest` is the last schema version that is understood.
    pub(crate) fn open(path: &Path, newest: u32) -> Result<Option<Self>, BoxError> {
        if !path.try_exists()? {
            return Ok(None);
        }
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = folder.tempdir()?;
        let copy = folder.path().join("copy.sqlite");
        copy_at_rest(path, &copy)?;
        let connection = Connection::open(copy)?;
        let version: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        if version > newest {
            let problem =
                format!("it has schema version {version}, and this release reads up to {newest}");
            return Err(problem.into());
        }
        Ok(Some(Self { connection, _copy: folder }))
    }

    pub(crate) fn has(&self, table: &str) -> rusqlite::Result<bool> {
        self.connection.table_exists(None, table)
    }

    pub(crate) fn has_column(&self, table: &str, column: &str) -> rusqlite::Result<bool> {
        self.connection.column_exists(None, table, column)
    }

    /// `SELECT columns FROM table clauses`. OpenClaw creates some tables on first use, so a missing
    /// one has no rows.
    pub(crate) fn select<T>(
        &self,
        [columns, table, clauses]: [&str; 3],
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        if !self.has(table)? {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT {columns} FROM {table} {clauses}");
        self.connection.prepare_cached(&sql)?.query_map(params, read)?.collect()
    }

    pub(crate) fn count(&self, table: &str) -> rusqlite::Result<u64> {
        Ok(self.select(["count(*)", table, ""], [], |row| row.get(0))?.pop().unwrap_or(0))
    }
}

/// Copies a database with its journal, at a moment when nobody writes to either.
fn copy_at_rest(from: &Path, to: &Path) -> Result<(), BoxError> {
    let parts = ["", "-wal", "-journal"].map(|suffix| [from, to].map(|path| beside(path, suffix)));
    let stamps = || parts.iter().map(|[from, _]| stamp(from)).collect::<Vec<_>>();
    for _ in 0..ATTEMPTS {
        let before = stamps();
        for [from, to] in &parts {
            // Not `fs::copy`, which would make the copy of a read-only file read-only.
            let mut copy = fs::File::create(to)?;
            match fs::File::open(from) {
                Ok(mut file) => drop(io::copy(&mut file, &mut copy)?),
                Err(error) if error.kind() == io::ErrorKind::NotFound => fs::remove_file(to)?,
                Err(error) => return Err(error.into()),
            }
        }
        if stamps() == before {
            return Ok(());
        }
    }
    Err("it keeps changing; stop OpenClaw, and import again".into())
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}
