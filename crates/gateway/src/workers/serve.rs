//! The side of any node: answering workers' requests.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Attempt, LedgerError, RunState};
use cheliped_store::StoreError;
use cheliped_worker::remote::wire::{Assignment, Claim, Post, Response, Signal, VERSION, line};
use cheliped_worker::remote::{Answer, DispatchError, Dispatcher, Endpoint};
use cheliped_worker::{Host, HostError};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::pass::{JobToken, Pass, Right, authorize};
use super::{End, Job, News, SIGNALS, Workers};
use crate::core::Core;
use crate::host::LocalHost;
use crate::methods::store_failed;
use crate::{Gateway, notices};

const PING: Duration = Duration::from_secs(5);

/// A gateway serves workers in its own process, or over a transport of your own.
#[async_trait]
impl Dispatcher for Gateway {
    async fn request(
        &self,
        endpoint: Endpoint,
        token: &str,
        body: Bytes,
    ) -> Result<Answer, DispatchError> {
        answer(authorize(&self.core, endpoint, token).await?, &body).await
    }
}

pub(super) fn workers(core: &Core) -> Result<&Workers, DispatchError> {
    core.workers
        .as_ref()
        .ok_or_else(|| DispatchError::Refused("it takes no workers; set workers.token".into()))
}

pub(super) fn unavailable(error: StoreError) -> DispatchError {
    DispatchError::Unavailable(store_failed(error).message)
}

fn from_ledger(error: LedgerError) -> DispatchError {
    match error {
        LedgerError::Fenced => DispatchError::Fenced,
        LedgerError::Store(error) => unavailable(error),
        other => DispatchError::Unavailable(other.to_string()),
    }
}

fn from_host(error: HostError) -> DispatchError {
    match error {
        HostError::Fenced => DispatchError::Fenced,
        other => unavailable(StoreError::Unavailable(other.into())),
    }
}

fn one(message: impl Serialize) -> Result<Answer, DispatchError> {
    Ok(stream::iter([Ok(line(&message))]).boxed())
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, DispatchError> {
    serde_json::from_slice(body)
        .map_err(|error| DispatchError::Refused(format!("it cannot be read: {error}")))
}

pub(crate) async fn answer(pass: Pass, body: &[u8]) -> Result<Answer, DispatchError> {
    let (core, workers) = (&pass.core, workers(&pass.core)?);
    match pass.right {
        Right::Listen => {
            let pings = stream::repeat(())
                .then(|()| tokio::time::sleep(PING))
                .map(|()| line(&Signal::Ping));
            let signals = stream::iter([line(&Signal::Connected { version: VERSION })])
                .chain(stream::select(workers.bus.subscribe(SIGNALS), pings));
            // A reload ends it too, so that the worker shows its token again.
            Ok(signals.map(Ok).take_until(core.stopped.clone().cancelled_owned()).boxed())
        }
        Right::Claim => claim(core, workers, read(body)?).await,
        Right::Work(id, job) => match read(body)? {
            Response { lease, .. } if lease != job.lease => Err(DispatchError::Unauthorized),
            Response { post, .. } => work(core, workers, &id, *job, post).await,
        },
    }
}

/// The job's attempt and how long its lease lasts, if that still stands.
async fn join(core: &Core, job: &Job) -> Result<(Attempt, u64), DispatchError> {
    let (attempt, now) =
        core.ledger.join(&job.turn.session, &job.lease).await.map_err(from_ledger)?;
    match attempt.run().state {
        RunState::Running { expires_at, .. } if now < expires_at => {
            Ok((attempt, expires_at.millis_since(now)))
        }
        _ => Err(DispatchError::Fenced),
    }
}

fn host<'a>(
    core: &'a Core,
    attempt: &'a Attempt,
    job: &'a Job,
) -> Result<LocalHost<'a>, DispatchError> {
    let agent = core
        .agents
        .get(job.turn.session.agent())
        .map_err(|error| DispatchError::Unavailable(error.message))?;
    Ok(LocalHost::new(core, attempt, agent, &job.turn))
}

async fn claim(
    core: &Core,
    workers: &Workers,
    Claim { job: id, worker }: Claim,
) -> Result<Answer, DispatchError> {
    let take = |stored: &mut Option<Job>| {
        let job = stored.as_mut().filter(|job| job.end.is_none())?;
        (*job.worker.get_or_insert_with(|| worker.clone()) == worker).then(|| job.clone())
    };
    let job =
        workers.jobs.update(&id, take).await.map_err(unavailable)?.ok_or(DispatchError::Fenced)?;
    workers.tell(&id, &News::Taken);
    let (attempt, good_for_ms) = join(core, &job).await?;
    let setup = core.worker.setup(&job.turn, &host(core, &attempt, &job)?).await;
    one(Assignment {
        token: JobToken { id: &id, secret: job.secret.expose() }.write(),
        lease: job.lease,
        turn: job.turn,
        steps: attempt.run().steps,
        status_ms: workers.status_every.as_secs() * 1000,
        good_for_ms,
        setup,
    })
}

async fn work(
    core: &Core,
    workers: &Workers,
    id: &str,
    job: Job,
    post: Post,
) -> Result<Answer, DispatchError> {
    let change = async |change: &(dyn Fn(&mut Job) + Sync)| {
        workers
            .jobs
            .update(id, |stored| stored.iter_mut().for_each(change))
            .await
            .map_err(unavailable)
    };
    match post {
        // Only the holder of the lease listens for these two, so they need no check of it.
        Post::Events(events) => {
            workers.tell(id, &News::Events(events));
            one(())
        }
        Post::Done(outcome) => {
            let end = outcome.map_or(End::GivenUp, End::Outcome);
            change(&|job| _ = job.end.get_or_insert_with(|| end.clone())).await?;
            workers.tell(id, &News::Ended);
            one(())
        }
        Post::Notice(text) => {
            let run = core.store.run(&job.lease.run).await.map_err(unavailable)?;
            // Work outlives its turn, but not the loss of its lease.
            let run = run.filter(|run| {
                run.token == job.lease.token || matches!(job.end, Some(End::Outcome(_)))
            });
            let run = run.ok_or(DispatchError::Fenced)?;
            notices::notifier(core, &run, &job.turn.principal).notify(text);
            one(())
        }
        Post::Status => {
            let (_, good_for_ms) = join(core, &job).await?;
            change(&|job| job.statuses += 1).await?;
            one(good_for_ms)
        }
        Post::Step { after, messages } => match join(core, &job).await?.0 {
            attempt if attempt.run().steps > after => one(attempt.session().log),
            attempt => one(attempt.record(&messages).await.map_err(from_ledger)?),
        },
        Post::Ask(ask) => {
            let attempt = join(core, &job).await?.0;
            let host = host(core, &attempt, &job)?;
            let answer = Box::pin(core.worker.serve(&job.turn, &host as &dyn Host, *ask))
                .await
                .map_err(from_host)?;
            let said = host.calling.said.into_inner();
            if !said.is_empty() {
                change(&|job| job.said.extend_from_slice(&said)).await?;
            }
            Ok(answer)
        }
    }
}
