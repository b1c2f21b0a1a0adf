//! Reading everything out, as of one instant.

use std::fs::File;
use std::path::Path;

use cheliped_store::{BoxError, Counts, Dump, Item, ItemKind, StoreError, Version};
use cheliped_types::Timestamp;
use futures::{StreamExt, stream};
use rusqlite::{Connection, OpenFlags, Row};
use tokio::sync::mpsc;

use crate::file::connect;
use crate::open::{MIGRATIONS, blocking, format_of, lock};
use crate::rows::store_error;
use crate::{OpenError, Sqlite};

/// How many items are read ahead. Each may be a large blob.
const AHEAD: usize = 8;

/// Each kind's table, and there its key, value, namespace, version and expiry.
const TABLES: [(ItemKind, &str, &str); 6] = [
    (ItemKind::Session, "sessions", "key, state, '', version, NULL"),
    (ItemKind::TranscriptEntry, "transcripts", "session, entry, '', NULL, NULL"),
    (ItemKind::Run, "runs", "key, run, '', NULL, NULL"),
    (ItemKind::Delivery, "outbox", "key, delivery, '', version, NULL"),
    (ItemKind::Record, "records", "key, value, namespace, version, expires_at"),
    (ItemKind::Blob, "blobs", "key, bytes, '', NULL, expires_at"),
];

impl Sqlite {
    /// Dumps all that the store holds now. Writes go on meanwhile, and are not part of it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened for reading.
    pub async fn dump(&self) -> Result<Dump, OpenError> {
        blocking(&self.path, |path| dump(path, None)).await
    }

    /// Dumps all that the store at `path` holds, without changing the file. It must not be open, and
    /// cannot be opened until the dump is dropped.
    ///
    /// # Errors
    ///
    /// Fails if the store is in use, cannot be read, or is not in this release's format.
    pub async fn dump_file(path: impl AsRef<Path>) -> Result<Dump, OpenError> {
        blocking(path.as_ref(), |path| {
            path.metadata()?;
            dump(path, Some(lock(path)?))
        })
        .await
    }
}

fn dump(path: &Path, lock: Option<File>) -> Result<Dump, BoxError> {
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.execute_batch("BEGIN")?;
    let found = format_of(&db)?;
    if found > MIGRATIONS.len() {
        return Err(OpenError::Newer { path: path.into(), found }.into());
    } else if found < MIGRATIONS.len() {
        return Err("it has an earlier format; run this release's gateway on it once".into());
    }
    let mut counts = Counts::new();
    for (kind, table, _) in TABLES {
        let sql = format!("SELECT count(*) FROM {table}");
        counts.insert(kind, db.query_row(&sql, [], |row| row.get(0))?);
    }

    let (sender, mut receiver) = mpsc::channel(AHEAD);
    std::thread::Builder::new().name("cheliped-dump".into()).spawn(move || {
        if let Err(error) = send_all(&db, &sender) {
            let _ = sender.blocking_send(Err(store_error(&error)));
        }
    })?;
    let items = stream::poll_fn(move |context| {
        let _held_by_the_stream = &lock;
        receiver.poll_recv(context)
    });
    Ok(Dump::new(counts, items.boxed()))
}

fn send_all(
    db: &Connection,
    sender: &mpsc::Sender<Result<Item, StoreError>>,
) -> rusqlite::Result<()> {
    for (kind, table, columns) in TABLES {
        // The outbox's position is its rowid.
        let mut statement = db.prepare(&format!("SELECT {columns} FROM {table} ORDER BY rowid"))?;
        for item in statement.query_map([], |row| item(kind, row))? {
            if sender.blocking_send(Ok(item?)).is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn item(kind: ItemKind, row: &Row<'_>) -> rusqlite::Result<Item> {
    let mut item = Item::new(kind, row.get(0)?, row.get_ref(1)?.as_bytes()?.to_vec().into());
    item.namespace = row.get(2)?;
    item.version = row.get::<_, Option<i64>>(3)?.map(Version::from);
    item.expires_at = row.get::<_, Option<i64>>(4)?.map(Timestamp::from_millis);
    Ok(item)
}
