//! Answering workers' requests, which any node may do.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Attempt, LedgerError, RunState};
use cheliped_worker::HostError;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;

use super::jobs::{End, Job, JobEvent};
use super::pass::{Permission, unavailable};
use super::token::JobToken;
use super::{HeldJob, Pass, Settings, TurnHosts, Workers, lend};
use crate::wire::{Assignment, Claim, Post, Response, Signal, VERSION, line, one};
use crate::{Answer, DispatchError};

const PING_INTERVAL: Duration = Duration::from_secs(5);

/// A job's attempt, whose lease still stands.
struct Leased {
    attempt: Attempt,
    good_for_ms: u64,
}

impl Workers {
    /// Answers the request that has `pass` and `body`. A job that this node has
    /// [dispatched](Self::dispatch) is served by the hosts that it began with, and any other by
    /// `current`.
    ///
    /// # Errors
    ///
    /// - [`Fenced`](DispatchError::Fenced) if the job is over, or another worker has it.
    /// - [`Unauthorized`](DispatchError::Unauthorized) if `body` names another job's lease.
    /// - [`Refused`](DispatchError::Refused) if `body` cannot be read.
    /// - [`Unavailable`](DispatchError::Unavailable) if the store or the host fails, whose own error
    ///   is only logged, or if a worker wants to listen after [`close`](Self::close).
    pub fn answer<'a>(
        &'a self,
        pass: Pass,
        current: Arc<dyn TurnHosts>,
        body: &'a [u8],
    ) -> BoxFuture<'a, Result<Answer, DispatchError>> {
        Box::pin(async move {
            match pass.0 {
                Permission::Listen(settings) => self.listen(settings),
                Permission::Claim(Settings { status_interval, .. }) => {
                    let claim: Claim = read(body)?;
                    let held = self.held(&claim.job);
                    self.claim(claim, held.unwrap_or(HeldJob { hosts: current, status_interval }))
                        .await
                }
                Permission::Work { id, job } => {
                    let Response { lease, post } = read(body)?;
                    if lease != job.lease {
                        return Err(DispatchError::Unauthorized);
                    }
                    let hosts = self.held(&id).map_or(current, |held| held.hosts);
                    self.work(hosts, &id, &job, post).await
                }
            }
        })
    }

    fn listen(&self, settings: Settings) -> Result<Answer, DispatchError> {
        if self.closed.is_cancelled() {
            return Err(DispatchError::Unavailable("it is shutting down".into()));
        }
        let pings = stream::repeat(())
            .then(|()| tokio::time::sleep(PING_INTERVAL))
            .map(|()| line(&Signal::Ping));
        let signals = stream::iter([line(&Signal::Connected { version: VERSION })])
            .chain(stream::select(self.jobs.signals(), pings));
        Ok(signals.map(Ok).take_until(settings.revoked.cancelled_owned()).boxed())
    }

    async fn claim(&self, claim: Claim, held: HeldJob) -> Result<Answer, DispatchError> {
        let Claim { job: id, worker } = claim;
        let take = |stored: &mut Option<Job>| {
            let job = stored.as_mut().filter(|job| job.end.is_none())?;
            (*job.worker.get_or_insert_with(|| worker.clone()) == worker).then(|| job.clone())
        };
        let job = self.jobs.records.update(&id, take).await.map_err(unavailable)?;
        let job = job.ok_or(DispatchError::Fenced)?;
        self.jobs.publish(&id, &JobEvent::Taken);

        let Leased { attempt, good_for_ms } = self.join(&job).await?;
        let (setup, opening) = {
            let hosts = for_job(held.hosts, &job).await?;
            let host = hosts.host(&attempt, &job.turn).map_err(from_host)?;
            let opening = lend::opening(&job.turn, &*host).await;
            (lend::setup(hosts.worker(), &job.turn, &*host).await, opening)
        };
        self.jobs.remember(&id, job.clone());
        Ok(one(Assignment {
            token: JobToken { id: &id, secret: job.secret.expose() }.write(),
            lease: job.lease,
            turn: job.turn,
            steps: attempt.run().steps,
            status_ms: held.status_interval.as_secs() * 1000,
            good_for_ms,
            setup,
            opening,
        }))
    }

    async fn work(
        &self,
        hosts: Arc<dyn TurnHosts>,
        id: &str,
        job: &Job,
        post: Post,
    ) -> Result<Answer, DispatchError> {
        match post {
            // Only the holder of the lease listens for these two, so they need no check of it.
            Post::Events(events) => {
                self.jobs.publish(id, &JobEvent::Events(events));
                Ok(one(()))
            }
            Post::Done(events, outcome) => {
                self.jobs.forget(id);
                // Before the end is stored, after which the holder stops listening.
                self.jobs.publish(id, &JobEvent::Events(events));
                let end = outcome.map_or(End::GivenUp, End::Outcome);
                let finish = |job: &mut Job| _ = job.end.get_or_insert_with(|| end.clone());
                self.jobs.change(id, &finish).await.map_err(unavailable)?;
                self.jobs.publish(id, &JobEvent::Ended);
                Ok(one(()))
            }
            Post::Notice(text) => {
                let job = self.jobs.records.get(id).await.map_err(unavailable)?;
                let job = job.ok_or(DispatchError::Unauthorized)?;
                let run = self.store.run(&job.lease.run).await.map_err(unavailable)?;
                // Work outlives its turn, but not the loss of its lease.
                let run = run.filter(|run| {
                    run.token == job.lease.token || matches!(job.end, Some(End::Outcome(_)))
                });
                let run = run.ok_or(DispatchError::Fenced)?;
                hosts.notifier(&run, &job.turn.principal).notify(text);
                Ok(one(()))
            }
            Post::Status => {
                let good_for_ms = self.join(job).await?.good_for_ms;
                let count = self.jobs.statuses.update(id, |count| *count.get_or_insert(0) += 1);
                count.await.map_err(unavailable)?;
                Ok(one(good_for_ms))
            }
            Post::Step { after, messages } => {
                let attempt = self.join(job).await?.attempt;
                if attempt.run().steps > after {
                    return Ok(one(attempt.session().log));
                }
                attempt.record(&messages).await.map(one).map_err(from_ledger)
            }
            Post::Ask(ask) => {
                let attempt = self.join(job).await?.attempt;
                let hosts = for_job(hosts, job).await?;
                let host = hosts.host(&attempt, &job.turn).map_err(from_host)?;
                Box::pin(lend::serve(hosts.worker(), &job.turn, &*host, *ask))
                    .await
                    .map_err(from_host)
            }
        }
    }

    async fn join(&self, job: &Job) -> Result<Leased, DispatchError> {
        let joined = self.ledger.join(&job.turn.session, &job.lease).await;
        let (attempt, now) = joined.map_err(from_ledger)?;
        match attempt.run().state {
            RunState::Running { expires_at, .. } if now < expires_at => {
                Ok(Leased { attempt, good_for_ms: expires_at.millis_since(now) })
            }
            _ => Err(DispatchError::Fenced),
        }
    }
}

async fn for_job(
    hosts: Arc<dyn TurnHosts>,
    job: &Job,
) -> Result<Arc<dyn TurnHosts>, DispatchError> {
    Ok(hosts.for_turn(&job.turn).await.map_err(from_host)?.unwrap_or(hosts))
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, DispatchError> {
    serde_json::from_slice(body)
        .map_err(|error| DispatchError::Refused(format!("it cannot be read: {error}")))
}

fn from_ledger(error: LedgerError) -> DispatchError {
    match error {
        LedgerError::Fenced => DispatchError::Fenced,
        other => unavailable(other),
    }
}

fn from_host(error: HostError) -> DispatchError {
    match error {
        HostError::Fenced => DispatchError::Fenced,
        other => unavailable(other),
    }
}
