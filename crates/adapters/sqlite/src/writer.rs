//! The one thread that writes. What queues up during one commit shares the next, each write in a
//! savepoint of its own.

use std::fs::File;
use std::io;

use cheliped_store::{StoreError, WriteError};
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::purge::purge;
use crate::queue::Queue;
use crate::reserve::Reserve;
use crate::rows::{Rejected, Statements, closed, store_error};

#[derive(Debug, Clone)]
pub(crate) struct Writer(Queue<Request>);

enum Request {
    Write(Box<dyn Job>),
    /// This runs outside any transaction. Those that have queued up together share one purge.
    Purge(oneshot::Sender<Result<(), StoreError>>),
    HoldReserve,
}

/// The fields drop in this order, so that the file is closed before its lock is released.
struct LockedFile {
    db: Connection,
    reserve: Reserve,
    _lock: File,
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
    pub(crate) fn start(db: Connection, reserve: Reserve, lock: File) -> io::Result<Self> {
        let file = LockedFile { db, reserve, _lock: lock };
        Queue::start("cheliped-write", move |requests| file.serve(requests)).map(Self)
    }

    /// Runs `work` atomically if its condition holds, and returns once that is on disk.
    pub(crate) async fn write_if<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Rejected> + Send + 'static,
    ) -> Result<T, WriteError> {
        let (caller, answer) = oneshot::channel();
        let job = Write { work: Some(work), result: None, caller };
        self.0.push(Request::Write(Box::new(job))).await?;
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

    /// Repeats `batch` until it deletes nothing, so that no turn's commit waits for all of them.
    pub(crate) async fn prune(
        &self,
        batch: impl Fn(&Connection) -> rusqlite::Result<usize> + Copy + Send + 'static,
    ) -> Result<(), StoreError> {
        while self.write(batch).await? > 0 {}
        Ok(())
    }

    /// Rewrites the file without what has been deleted. Other writes wait meanwhile.
    pub(crate) async fn purge(&self) -> Result<(), StoreError> {
        let (caller, answer) = oneshot::channel();
        self.0.push(Request::Purge(caller)).await?;
        answer.await.map_err(|_| closed())?
    }

    /// Has the reserve set aside again, if it was used up and there is room by now.
    pub(crate) async fn hold_reserve(&self) -> Result<(), StoreError> {
        self.0.push(Request::HoldReserve).await
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}

impl LockedFile {
    fn serve(&self, requests: Vec<Request>) {
        let mut jobs = Vec::new();
        let mut purgers = Vec::new();
        for request in requests {
            match request {
                Request::Write(job) => jobs.push(job),
                Request::Purge(caller) => purgers.push(caller),
                Request::HoldReserve => _ = self.reserve.hold(&self.db),
            }
        }
        if !jobs.is_empty() {
            self.write(jobs);
        }
        let mut is_purged = false;
        for caller in purgers {
            let result = if is_purged { Ok(()) } else { purge(&self.db, &self.reserve) };
            is_purged = result.is_ok();
            let _ = caller.send(result);
        }
    }

    fn write(&self, mut jobs: Vec<Box<dyn Job>>) {
        let lost = commit(&self.db, &mut jobs).err();
        if !self.db.is_autocommit() {
            let _ = self.db.execute_batch("ROLLBACK");
        }
        jobs.into_iter().for_each(|job| job.answer(lost.as_ref().map(store_error)));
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
