//! A thread that takes its jobs in batches: whatever has queued up since the last.

use std::{fmt, io};

use cheliped_store::StoreError;
use tokio::sync::{mpsc, oneshot};

use crate::rows::closed;

/// Further callers wait for room in the queue.
const LENGTH: usize = 1024;
const MAX_BATCH: usize = 256;

pub(crate) struct Queue<J>(mpsc::Sender<Order<J>>);

enum Order<J> {
    Job(J),
    /// The sender is dropped once all that the thread holds is let go.
    Close(oneshot::Sender<()>),
}

impl<J: Send + 'static> Queue<J> {
    pub(crate) fn start(
        name: &str,
        mut work: impl FnMut(Vec<J>) + Send + 'static,
    ) -> io::Result<Self> {
        let (queue, mut orders) = mpsc::channel(LENGTH);
        std::thread::Builder::new().name(name.into()).spawn(move || {
            let mut batch = Vec::new();
            let mut closers = Vec::new();
            while closers.is_empty() && orders.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
                let mut jobs = Vec::new();
                for order in batch.drain(..) {
                    match order {
                        Order::Job(job) => jobs.push(job),
                        Order::Close(closer) => closers.push(closer),
                    }
                }
                work(jobs);
            }
            drop(work);
            drop((closers, orders));
        })?;
        Ok(Self(queue))
    }

    pub(crate) async fn push(&self, job: J) -> Result<(), StoreError> {
        self.0.send(Order::Job(job)).await.map_err(|_| closed())
    }

    /// Lets the jobs so far finish, and ends the thread.
    pub(crate) async fn close(&self) {
        let (closer, closed) = oneshot::channel();
        if self.0.send(Order::Close(closer)).await.is_ok() {
            let _ = closed.await;
        }
    }
}

impl<J> Clone for Queue<J> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<J> fmt::Debug for Queue<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}
