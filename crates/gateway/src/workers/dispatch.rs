//! The side of the node that holds the lease: offering a turn, and waiting for its outcome.

use std::time::Duration;

use bytes::Bytes;
use cheliped_admission::LedgerError;
use cheliped_store::StoreError;
use cheliped_types::Token;
use cheliped_types::{Failure, FailureKind, TurnOutcome, TurnStatus};
use cheliped_worker::remote::wire::Signal;
use cheliped_worker::{Host, Turn};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::time::{Instant, sleep_until};

use super::{End, JOB_ID_BYTES, Job, News, Workers, topic};
use crate::digest::digest;
use crate::host::LocalHost;

/// How often a job is offered, or told to stop.
const REPEAT: Duration = Duration::from_secs(1);
/// How long the worker that has the session's workspace is waited for.
const HEAD_START: Duration = Duration::from_secs(2);
const WORTH_A_WARNING: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_mins(10);
const MISSED_STATUSES: u32 = 5;

struct Held<'a>(&'a Workers, &'a str);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.held.lock().remove(self.1);
    }
}

/// Has a worker run `turn`. An error leaves the run for another attempt.
pub(crate) async fn dispatch(
    workers: &Workers,
    turn: &Turn,
    host: &LocalHost<'_>,
) -> Result<TurnOutcome, LedgerError> {
    let (attempt, started) = (host.calling.attempt, Instant::now());
    let (lease, session) = (attempt.lease(), turn.session.as_str());
    let id = digest(
        &[
            lease.run.as_str(),
            &attempt.run().accepted_at.as_millis().to_string(),
            &lease.token.to_string(),
        ],
        JOB_ID_BYTES,
    );
    let secret = Token::new(
        [uuid::Uuid::new_v4(), uuid::Uuid::new_v4()].map(|half| half.simple().to_string()).concat(),
    );
    let mut job = Job {
        lease,
        turn: turn.clone(),
        secret,
        worker: None,
        statuses: 0,
        said: Vec::new(),
        end: None,
    };

    workers.held.lock().insert(id.clone());
    let _held = Held(workers, &id);
    let mut news = workers.bus.subscribe(&topic(&id));
    attempt
        .patiently(|| {
            workers.jobs.update(&id, |stored| _ = stored.get_or_insert_with(|| job.clone()))
        })
        .await?;
    let home = attempt.patiently(|| workers.homes.get(session)).await?;
    let (mut heard_at, mut is_taken, mut has_warned) = (started, false, false);
    let end = loop {
        let is_cancelled = attempt.cancellation().is_cancelled();
        if is_cancelled {
            workers.signal(&Signal::Cancel { id: id.clone() });
        }
        if !is_taken && is_cancelled {
            return Ok(TurnOutcome::new(TurnStatus::Cancelled));
        } else if !is_taken && started.elapsed() > LONGEST_WAIT {
            let why =
                "No worker took the turn within ten minutes. Start one with `cheliped worker`.";
            return Ok(TurnOutcome::new(TurnStatus::Failed(Failure::new(
                FailureKind::Unreachable,
                why,
            ))));
        } else if !is_taken {
            if started.elapsed() > WORTH_A_WARNING && !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(run = %turn.run, "no worker is connected and free; the turn waits for one");
            }
            workers.signal(&Signal::Job {
                id: id.clone(),
                only: home.clone().filter(|_| started.elapsed() < HEAD_START),
            });
        } else if heard_at.elapsed() > MISSED_STATUSES * workers.status_every {
            break End::GivenUp;
        }

        let pause = if is_taken && !is_cancelled {
            workers.status_every.min(host.shared.config.ledger.poll)
        } else {
            REPEAT
        };
        if let Some(News::Taken) = listen(&mut news, host, pause).await {
            (heard_at, is_taken) = (Instant::now(), true);
            continue;
        }
        let Some(stored) = attempt.patiently(|| workers.jobs.get(&id)).await? else {
            break End::GivenUp;
        };
        if stored.statuses != job.statuses || (stored.worker.is_some() && !is_taken) {
            (heard_at, is_taken) = (Instant::now(), true);
        }
        job = stored;
        if let Some(end) = job.end.take() {
            break end;
        }
    };

    *host.calling.said.lock() = job.said;
    match end {
        End::Outcome(outcome) => {
            if job.worker != home
                && let Err(error) =
                    workers.homes.update(session, |home| home.clone_from(&job.worker)).await
            {
                tracing::warn!(session, %error, "the session may not return to its worker");
            }
            Ok(*outcome)
        }
        End::GivenUp => {
            workers.signal(&Signal::Cancel { id: id.clone() });
            Err(StoreError::Unavailable(
                format!("the worker {} is lost", job.worker.unwrap_or_default()).into(),
            )
            .into())
        }
    }
}

/// Passes events on until there is other news, the run is told to stop, or `pause` is over.
async fn listen(
    news: &mut BoxStream<'static, Bytes>,
    host: &LocalHost<'_>,
    pause: Duration,
) -> Option<News> {
    let (cancellation, until) = (host.calling.attempt.cancellation(), Instant::now() + pause);
    let was_cancelled = cancellation.is_cancelled();
    loop {
        let message = tokio::select! {
            biased;
            () = cancellation.cancelled(), if !was_cancelled => return None,
            () = sleep_until(until) => return None,
            Some(message) = news.next() => message,
        };
        match serde_json::from_slice(&message).ok()? {
            News::Events(events) => events.into_iter().for_each(|event| host.emit(event)),
            other => return Some(other),
        }
    }
}
