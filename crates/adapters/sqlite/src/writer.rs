//! The one thread that writes. What queues up during one commit shares the next, each write in a
//! savepoint of its own.

use std::fs::File;
use std::io;

use cheliped_store::{StoreError, WriteError};
use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use crate::rows::{Rejected, Statements, closed, store_error};

/// Further writers wait for room in the queue.
const QUEUE: usize = 1024;
const MAX_BATCH: usize = 256;

#[derive(Debug, Clone)]
pub(crate) struct Writer {
    queue: mpsc::Sender<Order>,
}

enum Order {
    Write(Box<dyn Job>),
    /// The sender is dropped once the file and its lock are let go.
    Close(oneshot::Sender<()>),
}

trait Job: Send {
    /// Makes the write, and says whether to keep it.
    fn run(&mut self, db: &Connection) -> Result<(), Option<&rusqlite::Error>>;
    /// Answers the caller, once the batch has been committed or `lost`.
    fn answer(self: Box<Self>, lost: Option<StoreError>);
}

struct Write<F, T> {
    work: Option<F>,
    result: Option<Result<T, Rejected>>,
    caller: oneshot::Sender<Result<T, WriteError>>,
}

impl<F: FnOnce(&Connection) -> Result<T, Rejected> + Send, T: Send> Job for Write<F, T> {
    fn run(&mut self, db: &Connection) -> Result<(), Option<&rusqlite::Error>> {
        self.result = self.work.take().map(|work| work(db));
        match &self.result {
            Some(Ok(_)) => Ok(()),
            Some(Err(Rejected::Sqlite(error))) => Err(Some(error)),
            Some(Err(Rejected::Condition(_))) | None => Err(None),
        }
    }

    fn answer(self: Box<Self>, lost: Option<StoreError>) {
        let result = match (lost, self.result) {
            (Some(error), _) => Err(error.into()),
            (None, Some(Ok(value))) => Ok(value),
            (None, Some(Err(Rejected::Condition(error)))) => Err(error),
            (None, Some(Err(Rejected::Sqlite(error)))) => Err(store_error(&error).into()),
            (None, None) => Err(closed().into()),
        };
        let _ = self.caller.send(result);
    }
}

impl Writer {
    pub(crate) fn start(db: Connection, lock: File) -> io::Result<Self> {
        let (queue, mut orders) = mpsc::channel(QUEUE);
        std::thread::Builder::new().name("cheliped-sqlite".into()).spawn(move || {
            let (mut batch, mut closers) = (Vec::new(), Vec::new());
            while closers.is_empty() && orders.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
                let mut jobs = Vec::new();
                for order in batch.drain(..) {
                    match order {
                        Order::Write(job) => jobs.push(job),
                        Order::Close(closer) => closers.push(closer),
                    }
                }
                let lost = commit(&db, &mut jobs).err();
                if !db.is_autocommit() {
                    let _ = db.execute_batch("ROLLBACK");
                }
                jobs.into_iter().for_each(|job| job.answer(lost.as_ref().map(store_error)));
            }
            drop((db, lock));
            drop((closers, orders));
        })?;
        Ok(Self { queue })
    }

    /// Runs `work` atomically if its condition holds, and returns once that is on disk.
    pub(crate) async fn write_if<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Rejected> + Send + 'static,
    ) -> Result<T, WriteError> {
        let (caller, answer) = oneshot::channel();
        let job = Write { work: Some(work), result: None, caller };
        self.queue.send(Order::Write(Box::new(job))).await.map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }

    /// As [`write_if`](Self::write_if), for a write without a condition.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.write_if(|db| Ok(work(db)?)).await.map_err(|error| match error {
            WriteError::Store(error) => error,
            other => StoreError::Unavailable(other.into()),
        })
    }

    pub(crate) async fn close(&self) {
        let (closer, closed) = oneshot::channel();
        if self.queue.send(Order::Close(closer)).await.is_ok() {
            let _ = closed.await;
        }
    }
}

fn commit(db: &Connection, jobs: &mut [Box<dyn Job>]) -> rusqlite::Result<()> {
    db.run("BEGIN IMMEDIATE", [])?;
    for job in jobs {
        db.run("SAVEPOINT job", [])?;
        match job.run(db) {
            Ok(()) => {}
            // Some errors, a full disk among them, make SQLite give up the whole transaction.
            Err(Some(rusqlite::Error::SqliteFailure(code, message))) if db.is_autocommit() => {
                return Err(rusqlite::Error::SqliteFailure(*code, message.clone()));
            }
            Err(_) => _ = db.run("ROLLBACK TO job", [])?,
        }
        db.run("RELEASE job", [])?;
    }
    db.run("COMMIT", []).map(drop)
}
