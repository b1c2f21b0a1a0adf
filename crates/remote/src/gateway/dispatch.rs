//! Offering a turn and waiting for its outcome, which the node that holds the lease does.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_admission::{Attempt, LedgerError};
use cheliped_store::StoreError;
use cheliped_types::{Failure, FailureKind, TurnOutcome, TurnStatus};
use cheliped_worker::{Host, Turn};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::time::{Instant, sleep_until};

use super::jobs::{End, Job, JobEvent, Jobs};
use super::token::{job_id, new_secret};
use super::{HeldJob, Settings, TurnHosts, Workers};
use crate::wire::Signal;

/// How often a job is offered, or told to stop.
const SIGNAL_INTERVAL: Duration = Duration::from_secs(1);
/// How long the worker that has the session's workspace is waited for.
const HEAD_START: Duration = Duration::from_secs(2);
const WARN_AFTER: Duration = Duration::from_secs(10);
const OFFER_TIMEOUT: Duration = Duration::from_mins(10);
const MISSED_STATUSES: u32 = 5;
/// How often the record of a running job is written, so that it does not expire.
const RENEWAL_INTERVAL: Duration = Duration::from_mins(10);

/// Forgets a held job, also when its dispatch is dropped.
struct Release<'a> {
    workers: &'a Workers,
    id: &'a str,
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.workers.held.lock().remove(self.id);
    }
}

/// What has come of offering a job.
enum Offered {
    /// No worker has taken the job, and the turn ends with this status.
    NotTaken(TurnStatus),
    Taken,
    /// The job has ended already. `None` if it has been erased.
    Over(Option<Box<Job>>),
}

/// One job, from its offer to its end.
struct Dispatch<'a> {
    jobs: &'a Jobs,
    id: &'a str,
    attempt: &'a Attempt,
    host: &'a dyn Host,
    events: BoxStream<'static, Bytes>,
}

impl Workers {
    /// Has a remote worker run `turn`, and passes the turn's events on to `host`.
    ///
    /// Until this returns, the job's requests to this node are served by `hosts`, under the
    /// settings that the job began with. If no worker takes the job within ten minutes, the outcome
    /// is a failure.
    ///
    /// # Errors
    ///
    /// Fails if the worker gives up or falls silent, if no workers are configured, or if the store
    /// fails for as long as a lease lasts. Each of these leaves the run for another attempt.
    pub fn dispatch<'a>(
        &'a self,
        hosts: Arc<dyn TurnHosts>,
        attempt: &'a Attempt,
        turn: &'a Turn,
        host: &'a dyn Host,
    ) -> BoxFuture<'a, Result<TurnOutcome, LedgerError>> {
        Box::pin(async move {
            let settings = self.settings();
            let settings = settings.ok_or_else(|| give_up("no workers are configured".into()))?;
            let id = &job_id(attempt);
            let held = HeldJob { hosts, status_interval: settings.status_interval };
            self.held.lock().insert(id.clone(), held);
            let _release = Release { workers: self, id };
            let events = self.jobs.events(id);
            Dispatch { jobs: &self.jobs, id, attempt, host, events }.run(turn, &settings).await
        })
    }
}

fn give_up(why: String) -> LedgerError {
    StoreError::Unavailable(why.into()).into()
}

impl Dispatch<'_> {
    async fn run(mut self, turn: &Turn, settings: &Settings) -> Result<TurnOutcome, LedgerError> {
        let Self { jobs, id, attempt, .. } = self;
        let job = Job {
            lease: attempt.lease(),
            turn: turn.clone(),
            secret: new_secret(),
            worker: None,
            renewals: 0,
            end: None,
        };
        let create = |stored: &mut Option<Job>| _ = stored.get_or_insert_with(|| job.clone());
        attempt.retrying(|| jobs.records.update(id, create)).await?;
        let session = turn.session.as_str();
        let home = attempt.retrying(|| jobs.homes.get(session)).await?;
        let ended = match self.offer(home.as_deref()).await? {
            Offered::NotTaken(status) => return Ok(TurnOutcome::new(status)),
            Offered::Taken => self.watch(settings).await?,
            Offered::Over(job) => job.map(|job| *job),
        };

        let (worker, end) = ended.map(|job| (job.worker, job.end)).unwrap_or_default();
        let Some(End::Outcome(outcome)) = end else {
            self.signal_cancel();
            return Err(give_up(format!("the worker {} is lost", worker.unwrap_or_default())));
        };
        if worker != home
            && let Err(error) = jobs.homes.update(session, |home| home.clone_from(&worker)).await
        {
            tracing::warn!(session, %error, "the session may not return to its worker");
        }
        Ok(*outcome)
    }

    /// Offers the job until it is taken.
    async fn offer(&mut self, home: Option<&str>) -> Result<Offered, LedgerError> {
        let Self { jobs, id, attempt, .. } = *self;
        let started = Instant::now();
        let mut has_warned = false;
        loop {
            let waited = started.elapsed();
            if attempt.cancellation().is_cancelled() {
                self.signal_cancel();
                return Ok(Offered::NotTaken(TurnStatus::Cancelled));
            }
            if waited > OFFER_TIMEOUT {
                let why =
                    "No worker took the turn within ten minutes. Start one with `cheliped worker`.";
                return Ok(Offered::NotTaken(TurnStatus::Failed(Failure::new(
                    FailureKind::Unreachable,
                    why,
                ))));
            }
            if waited > WARN_AFTER && !has_warned {
                has_warned = true;
                let run = attempt.run().key();
                tracing::warn!(%run, "no worker is connected and free; the turn waits for one");
            }
            let only = home.filter(|_| waited < HEAD_START).map(str::to_owned);
            jobs.signal(&Signal::Job { id: id.into(), only });
            if let Some(JobEvent::Taken) = self.next_event(SIGNAL_INTERVAL).await {
                return Ok(Offered::Taken);
            }
            // The bus may have lost the word that the job is taken, and that it has ended.
            match attempt.retrying(|| jobs.records.get(id)).await? {
                Some(Job { worker: None, .. }) => {}
                Some(Job { end: None, .. }) => return Ok(Offered::Taken),
                over => return Ok(Offered::Over(over.map(Box::new))),
            }
        }
    }

    /// Waits until the job has ended or its worker has fallen silent, and returns the job as it then
    /// stands. `None` if the job has been erased.
    async fn watch(&mut self, settings: &Settings) -> Result<Option<Job>, LedgerError> {
        let Self { jobs, id, attempt, .. } = *self;
        let mut statuses = None;
        let mut heard_at = Instant::now();
        let mut renewed_at = Instant::now();
        loop {
            let mut pause = settings.status_interval.min(settings.poll);
            if attempt.cancellation().is_cancelled() {
                self.signal_cancel();
                pause = SIGNAL_INTERVAL;
            }
            self.next_event(pause).await;
            let job = attempt.retrying(|| jobs.records.get(id)).await?;
            if job.as_ref().is_none_or(|job| job.end.is_some()) {
                return Ok(job);
            }
            let latest = attempt.retrying(|| jobs.statuses.get(id)).await?;
            if latest != statuses {
                statuses = latest;
                heard_at = Instant::now();
            } else if heard_at.elapsed() > MISSED_STATUSES * settings.status_interval {
                return Ok(job);
            }
            if renewed_at.elapsed() >= RENEWAL_INTERVAL {
                let renew = |job: &mut Job| job.renewals += 1;
                attempt.retrying(|| jobs.change(id, &renew)).await?;
                renewed_at = Instant::now();
            }
        }
    }

    fn signal_cancel(&self) {
        self.jobs.signal(&Signal::Cancel { id: self.id.into() });
    }

    /// Passes the turn's events on to the host, and returns any other event. `None` once the run is
    /// told to stop, or `pause` is over.
    async fn next_event(&mut self, pause: Duration) -> Option<JobEvent> {
        let cancellation = self.attempt.cancellation();
        let was_cancelled = cancellation.is_cancelled();
        let until = Instant::now() + pause;
        loop {
            let message = tokio::select! {
                biased;
                () = cancellation.cancelled(), if !was_cancelled => return None,
                () = sleep_until(until) => return None,
                Some(message) = self.events.next() => message,
            };
            match serde_json::from_slice(&message).ok()? {
                JobEvent::Events(events) => {
                    events.into_iter().for_each(|event| self.host.emit(event))
                }
                other => return Some(other),
            }
        }
    }
}
