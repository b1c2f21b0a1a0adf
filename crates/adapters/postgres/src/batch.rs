//! Calls that come at the same time share one statement, and so one round trip and one sync.

use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::error::SqlState;

use crate::database::Database;
use crate::error::QueryError;

/// Further callers wait for room in the queue.
const QUEUE: usize = 1024;
const MAX_CALLS: usize = 64;
/// Further calls would save too little to be worth waiting for.
const ENOUGH: usize = 8;
/// A batch takes no call that would bring it over this size.
const MAX_BYTES: usize = 1 << 20;
/// A batch that takes longer may be waiting for a lock, so the next one does not wait for it.
const PATIENCE: Duration = Duration::from_millis(20);

/// A call of which one statement can make any number.
pub(crate) trait Call: Sized + Send + Sync + 'static {
    type Answer: Send;

    /// How long after one batch the next may wait to become as large, up to [`ENOUGH`] calls. A lone
    /// caller never waits, since its last batch had one call.
    const LINGER: Duration = Duration::ZERO;

    /// Makes all `calls` in one transaction, and answers them in their order.
    fn make(
        db: &Database,
        calls: &[Self],
    ) -> impl Future<Output = Result<Vec<Self::Answer>, QueryError>> + Send;

    /// About how many bytes the call sends.
    fn size(&self) -> usize {
        0
    }

    /// Whether one statement can make both calls.
    fn goes_with(&self, _other: &Self) -> bool {
        true
    }
}

type Caller<C> = oneshot::Sender<Result<<C as Call>::Answer, QueryError>>;

/// Sends a call at once if none is under way, and otherwise with all that come until then. Its task
/// ends when it is dropped.
pub(crate) struct Batcher<C: Call> {
    queue: mpsc::Sender<(C, Caller<C>)>,
    timeout: Duration,
}

impl<C: Call> Batcher<C> {
    pub(crate) fn start(db: &Database) -> Self {
        let (queue, calls) = mpsc::channel(QUEUE);
        tokio::spawn(serve(db.clone(), calls));
        Self { queue, timeout: db.timeout }
    }

    pub(crate) async fn call(&self, call: C) -> Result<C::Answer, QueryError> {
        let (caller, answer) = oneshot::channel();
        let answered = async {
            self.queue.send((call, caller)).await.map_err(|_| QueryError::Closed)?;
            answer.await.map_err(|_| QueryError::Closed)?
        };
        timeout(self.timeout, answered).await.map_err(|_| QueryError::Timeout(self.timeout))?
    }
}

async fn serve<C: Call>(db: Database, mut queue: mpsc::Receiver<(C, Caller<C>)>) {
    let mut next = queue.recv().await;
    let (mut wanted, mut wait_until) = (0, Instant::now());
    while next.is_some() {
        let (mut calls, mut callers, mut bytes) = (Vec::<C>::new(), Vec::new(), 0);
        while let Some((call, caller)) = next.take_if(|(call, _)| {
            let has_room = calls.len() < MAX_CALLS && bytes + call.size() <= MAX_BYTES;
            calls.is_empty() || (has_room && calls.iter().all(|other| call.goes_with(other)))
        }) {
            if !caller.is_closed() {
                bytes += call.size();
                calls.push(call);
                callers.push(caller);
            }
            next = queue.try_recv().ok();
            if next.is_none() && calls.len() < wanted && Instant::now() < wait_until {
                next = timeout_at(wait_until, queue.recv()).await.ok().flatten();
            }
        }
        wanted = calls.len().min(ENOUGH);
        if !calls.is_empty() {
            let _ = timeout(PATIENCE, tokio::spawn(answer(db.clone(), calls, callers))).await;
        }
        wait_until = Instant::now() + C::LINGER;
        if next.is_none() {
            next = queue.recv().await;
        }
    }
}

async fn answer<C: Call>(db: Database, calls: Vec<C>, callers: Vec<Caller<C>>) {
    match C::make(&db, &calls).await {
        // Nothing was written, and the fault may be that of one call alone. After a timeout, though, a
        // second try could land when its caller has given up and read the store again.
        Err(error)
            if error.is_refusal()
                && error.code() != Some(&SqlState::QUERY_CANCELED)
                && calls.len() > 1 =>
        {
            let db = &db;
            let alone = calls.chunks(1).zip(callers).filter(|(_, caller)| !caller.is_closed()).map(
                |(call, caller)| async move {
                    tell::<C>(vec![caller], C::make(db, call).await);
                },
            );
            join_all(Vec::from_iter(alone)).await;
        }
        result => tell::<C>(callers, result),
    }
}

fn tell<C: Call>(callers: Vec<Caller<C>>, result: Result<Vec<C::Answer>, QueryError>) {
    match result {
        Ok(answers) => (callers.into_iter().zip(answers))
            .for_each(|(caller, answer)| _ = caller.send(Ok(answer))),
        Err(error) => callers.into_iter().for_each(|caller| _ = caller.send(Err(error.clone()))),
    }
}
