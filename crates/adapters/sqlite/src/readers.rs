use std::path::Path;
use std::sync::Arc;

use cheliped_store::StoreError;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::Semaphore;

use crate::open::connect;
use crate::rows::{Statements, closed, store_error};

/// So that one long read does not hold up every turn.
const CONNECTIONS: u32 = 3;

/// Connections that read beside the writer, on tokio's blocking threads.
#[derive(Debug)]
pub(crate) struct Readers {
    idle: Mutex<Vec<Connection>>,
    turns: Arc<Semaphore>,
}

impl Readers {
    pub(crate) fn new(path: &Path) -> rusqlite::Result<Self> {
        let idle = (0..CONNECTIONS).map(|_| connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY));
        let idle: Vec<_> = idle.collect::<Result<_, _>>()?;
        Ok(Self { turns: Arc::new(Semaphore::new(idle.len())), idle: Mutex::new(idle) })
    }

    /// Runs `work` on one consistent state of the file.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.turns.clone().acquire_owned().await.map_err(|_| closed())?;
        let readers = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let db = readers.idle.lock().pop().ok_or_else(closed)?;
            let result = db.run("BEGIN", []).and_then(|_| work(&db));
            let _ = db.run("ROLLBACK", []);
            readers.idle.lock().push(db);
            drop(turn);
            result.map_err(|error| store_error(&error))
        });
        task.await.map_err(|error| StoreError::Unavailable(error.into()))?
    }

    pub(crate) async fn close(&self) {
        let _all = self.turns.acquire_many(CONNECTIONS).await;
        self.turns.close();
        self.idle.lock().clear();
    }
}
