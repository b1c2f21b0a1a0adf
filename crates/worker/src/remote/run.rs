//! A remote worker's life: listening for jobs, taking them, and keeping their leases alive.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cheliped_types::Token;
use cheliped_types::{TurnEvent, TurnOutcome};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::link::{Link, RemoteHost, decode, insist, only};
use super::wire::{Assignment, Claim, Post, Signal, VERSION, line};
use super::{DispatchError, Dispatcher, Endpoint};
use crate::Worker;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const MAX_FAILURES: u32 = 10;
/// Three pings.
const SILENCE: Duration = Duration::from_secs(15);
/// Of the jobs that wait for a place here. Further ones are offered again.
const MAX_WAITING: usize = 1024;
const MAX_EVENTS: usize = 1024;
const BATCH: Duration = Duration::from_millis(100);
/// For a request that something waits on, and for a turn that has been told to stop.
const PATIENCE: Duration = Duration::from_secs(5);

/// Takes turns from the gateways behind a [`Dispatcher`].
#[derive(Debug)]
#[must_use]
pub struct RemoteWorker {
    worker: Worker,
    name: String,
    token: Token,
    workspaces: Option<PathBuf>,
    most_turns: usize,
}

struct Running {
    setup: RemoteWorker,
    dispatcher: Arc<dyn Dispatcher>,
    places: Semaphore,
    /// Those that are waited for or worked on.
    jobs: Mutex<HashMap<String, CancellationToken>>,
    is_alive: Arc<()>,
}

impl RemoteWorker {
    /// Runs turns with the tools and runtimes of `worker`. `token` is the gateways' `workers.token`.
    ///
    /// A session returns to the worker whose `name` had it last, so that must be unique, and last
    /// for as long as the workspaces do.
    pub fn new(worker: Worker, name: impl Into<String>, token: impl Into<String>) -> Self {
        Self {
            worker,
            name: name.into(),
            token: Token::new(token),
            workspaces: None,
            most_turns: 16,
        }
    }

    /// Keeps each agent's workspace in a folder of its name in `folder`. Without that there are none.
    pub fn workspaces(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspaces: Some(folder.into()), ..self }
    }

    /// Runs up to `most` turns at once, instead of 16.
    pub fn concurrency(self, most: NonZeroUsize) -> Self {
        Self { most_turns: most.get().min(Semaphore::MAX_PERMITS), ..self }
    }

    /// Works until `stop` fires and its turns have ended. It fails if its token is refused, or if it
    /// cannot connect ten times in a row.
    ///
    /// Dropping the future is as safe as a crash: other workers continue its runs.
    pub async fn run(
        self,
        dispatcher: impl Dispatcher,
        stop: &CancellationToken,
    ) -> Result<(), DispatchError> {
        let (places, jobs, is_alive) =
            (Semaphore::new(self.most_turns), Mutex::default(), Arc::default());
        let running = Arc::new(Running {
            setup: self,
            dispatcher: Arc::new(dispatcher),
            places,
            jobs,
            is_alive,
        });
        running.setup.worker.start().await;
        let drain = async {
            stop.cancelled().await;
            running.places.close();
            while !running.jobs.lock().is_empty() {
                sleep(BATCH).await;
            }
        };
        let result = tokio::select! {
            biased;
            () = drain => Ok(()),
            error = running.keep_listening() => Err(error),
        };
        running.setup.worker.stop().await;
        result
    }
}

impl Running {
    async fn keep_listening(self: &Arc<Self>) -> DispatchError {
        let (mut tasks, mut failures) = (JoinSet::new(), 0);
        loop {
            let Err(error) = self.listen(&mut tasks, &mut failures).await;
            failures += 1;
            if failures >= MAX_FAILURES || !matches!(error, DispatchError::Unavailable(_)) {
                return error;
            }
            tracing::warn!(%error, "the job stream has ended");
            sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (failures - 1)))).await;
        }
    }

    async fn listen(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        failures: &mut u32,
    ) -> Result<std::convert::Infallible, DispatchError> {
        let lost = || DispatchError::Unavailable("its job stream has fallen silent".into());
        let connect = self.dispatcher.request(
            Endpoint::Stream,
            self.setup.token.expose(),
            Default::default(),
        );
        let mut signals = timeout(SILENCE, connect).await.map_err(|_| lost())??;
        loop {
            let signal =
                timeout(SILENCE, signals.next()).await.ok().flatten().ok_or_else(lost)??;
            while tasks.try_join_next().is_some() {}
            match decode(&signal)? {
                Signal::Connected { version: VERSION } => {
                    tracing::info!(worker = self.setup.name, "connected");
                    *failures = 0;
                }
                Signal::Connected { .. } => {
                    return Err(DispatchError::Refused(
                        "it is of another version than this worker".into(),
                    ));
                }
                Signal::Job { id, only }
                    if only.as_ref().is_none_or(|name| *name == self.setup.name) =>
                {
                    let (mut jobs, cancellation) = (self.jobs.lock(), CancellationToken::new());
                    if jobs.len() < self.setup.most_turns + MAX_WAITING && !jobs.contains_key(&id) {
                        jobs.insert(id.clone(), cancellation.clone());
                        tasks.spawn(self.clone().take(id, cancellation));
                    }
                }
                Signal::Cancel { id } => {
                    self.jobs.lock().get(&id).into_iter().for_each(CancellationToken::cancel)
                }
                Signal::Job { .. } | Signal::Ping => {}
            }
        }
    }

    async fn take(self: Arc<Self>, id: String, cancellation: CancellationToken) {
        let work = async {
            let _place = self.places.acquire().await.map_err(|_| DispatchError::Fenced)?;
            let (claim, asked_at) =
                (line(&Claim { job: id.clone(), worker: self.setup.name.clone() }), Instant::now());
            let claim = || {
                only(self.dispatcher.request(
                    Endpoint::SessionContext,
                    self.setup.token.expose(),
                    claim.clone(),
                ))
            };
            self.work(insist(PATIENCE, claim).await?, asked_at, &cancellation).await
        };
        match futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(work)).await {
            Ok(Ok(()) | Err(DispatchError::Fenced)) => {}
            Ok(Err(error)) => tracing::warn!(job = id, %error, "a job is given up"),
            Err(_) => tracing::error!(job = id, "a job panicked"),
        }
        self.jobs.lock().remove(&id);
    }

    async fn work(
        &self,
        job: Assignment,
        asked_at: Instant,
        cancellation: &CancellationToken,
    ) -> Result<(), DispatchError> {
        let Assignment { lease, token, mut turn, steps, status_ms, good_for_ms, mut setup } = job;
        let link = Link { dispatcher: self.dispatcher.clone(), lease, token: token.into() };
        let workspace =
            self.setup.workspaces.as_ref().map(|folder| folder.join(turn.session.agent()));
        turn.spec.workspace = turn.spec.workspace.and(workspace);
        if let Some(Err(error)) = futures::future::OptionFuture::from(
            turn.spec.workspace.as_ref().map(tokio::fs::create_dir_all),
        )
        .await
        {
            tracing::warn!(%error, "cannot create a workspace");
        }

        let (events, emitted) = mpsc::channel(MAX_EVENTS);
        let (tools, is_alive) =
            (std::mem::take(&mut setup.host_tools), Arc::downgrade(&self.is_alive));
        let host = RemoteHost { link: link.clone(), tools, steps: steps.into(), events, is_alive };
        let (worker, ended) = (self.setup.worker.for_job(setup, &link), CancellationToken::new());
        let run = async {
            let (host, _ended) = (host, ended.drop_guard_ref());
            let outcome = worker.run(&turn, &host, cancellation).await;
            outcome
                .inspect_err(|error| tracing::warn!(run = %turn.run, %error, "an attempt gave up"))
                .ok()
        };
        let mut work = pin!(async {
            let (outcome, ()): (Option<TurnOutcome>, _) =
                tokio::join!(biased; run, forward(&link, emitted, &ended));
            link.post(Post::Done(outcome.map(Box::new)), PATIENCE).await
        });
        let good_until = asked_at + Duration::from_millis(good_for_ms);
        // The work comes last: after a long pause of the process, it must not go on under a dead lease.
        let error = tokio::select! {
            biased;
            error = keep_alive(&link, Duration::from_millis(status_ms), good_until) => error,
            result = &mut work => return result,
        };
        cancellation.cancel();
        let _ = timeout(PATIENCE, work).await;
        Err(error)
    }
}

/// Posts the turn's events in batches. They may be lost, so nothing is repeated.
async fn forward(link: &Link, mut emitted: mpsc::Receiver<TurnEvent>, ended: &CancellationToken) {
    let mut batch = Vec::new();
    while emitted.recv_many(&mut batch, MAX_EVENTS).await > 0 {
        ended.run_until_cancelled(sleep(BATCH)).await;
        batch.extend(std::iter::from_fn(|| emitted.try_recv().ok()).take(MAX_EVENTS));
        let _ = timeout(PATIENCE, only::<()>(link.open(Post::Events(std::mem::take(&mut batch)))))
            .await;
    }
}

/// Reports that the worker is alive, for as long as the answers say that its lease is.
async fn keep_alive(link: &Link, every: Duration, mut good_until: Instant) -> DispatchError {
    loop {
        let renew = async {
            sleep(
                (good_until.saturating_duration_since(Instant::now()) / 2)
                    .clamp(BATCH.min(every), every),
            )
            .await;
            let asked_at = Instant::now();
            link.post(Post::Status, PATIENCE.min(every))
                .await
                .map(|ms| asked_at + Duration::from_millis(ms))
        };
        match timeout_at(good_until, renew).await {
            Ok(Ok(renewed)) if Instant::now() < renewed => good_until = renewed,
            Ok(Err(error)) => return error,
            _ => return DispatchError::Fenced,
        }
    }
}
