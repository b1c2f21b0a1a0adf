//! A thread that reads beside the writer. Waking a thread costs more than most reads do, so
//! whatever has queued up shares one wake-up and one transaction.

use std::path::Path;

use cheliped_store::{BoxError, StoreError};
use rusqlite::{Connection, OpenFlags};
use tokio::sync::oneshot;

use crate::file::connect;
use crate::queue::Queue;
use crate::rows::{Statements, closed, store_error};

type Job = Box<dyn FnOnce(Result<&Connection, &rusqlite::Error>) + Send>;

#[derive(Debug, Clone)]
pub(crate) struct Reader(Queue<Job>);

impl Reader {
    pub(crate) fn start(path: &Path) -> Result<Self, BoxError> {
        let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // All of them were asked for before it begins, so none misses an earlier write.
        let read_all = move |jobs: Vec<Job>| {
            let begun = db.run("BEGIN", []);
            jobs.into_iter().for_each(|job| job(begun.as_ref().map(|_| &db)));
            let _ = db.run("ROLLBACK", []);
        };
        Ok(Self(Queue::start("cheliped-read", read_all)?))
    }

    /// Runs `work` on one consistent state of the file.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (caller, answer) = oneshot::channel();
        let job: Job = Box::new(move |db| {
            if !caller.is_closed() {
                let read = |db| work(db).map_err(|error| store_error(&error));
                let _ = caller.send(db.map_err(store_error).and_then(read));
            }
        });
        self.0.push(job).await?;
        answer.await.map_err(|_| closed())?
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}
