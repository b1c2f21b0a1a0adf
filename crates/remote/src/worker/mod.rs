//! The worker's half: listening for jobs, and taking them.

mod host;
mod job;
mod link;
mod proxies;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cheliped_types::{Backoff, Token};
use cheliped_worker::Worker;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::link::{decode, request_with_retries};
use crate::wire::{Claim, Signal, VERSION, line};
use crate::{DispatchError, Dispatcher, Endpoint};

const RECONNECT: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));
const MAX_FAILURES: u32 = 10;
/// As long as three of the gateway's pings.
const STREAM_TIMEOUT: Duration = Duration::from_secs(15);
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// How many jobs may wait for a free slot here. Further ones are offered again.
const MAX_WAITING: usize = 1024;
const DRAIN_POLL: Duration = Duration::from_millis(100);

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
    slots: Semaphore,
    /// The jobs that are waited for or worked on.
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

    /// Works until `stop` fires and the running turns have ended.
    ///
    /// Dropping the future is as safe as a crash: other workers continue its runs.
    ///
    /// # Errors
    ///
    /// Fails if the token is refused, if the gateway speaks another version, or if ten connections
    /// in a row fail. The running turns end first, since each has a token of its own.
    pub async fn run(
        self,
        dispatcher: impl Dispatcher,
        stop: &CancellationToken,
    ) -> Result<(), DispatchError> {
        self.run_boxed(Arc::new(dispatcher), stop).await
    }

    /// Boxed, so that the future is compiled here and not in each crate that awaits it.
    #[inline(never)]
    fn run_boxed(
        self,
        dispatcher: Arc<dyn Dispatcher>,
        stop: &CancellationToken,
    ) -> futures::future::BoxFuture<'_, Result<(), DispatchError>> {
        Box::pin(self.work_until(dispatcher, stop))
    }

    async fn work_until(
        self,
        dispatcher: Arc<dyn Dispatcher>,
        stop: &CancellationToken,
    ) -> Result<(), DispatchError> {
        let running = Arc::new(Running {
            slots: Semaphore::new(self.most_turns),
            setup: self,
            dispatcher,
            jobs: Mutex::default(),
            is_alive: Arc::default(),
        });
        running.setup.worker.start().await;
        let drain = async {
            stop.cancelled().await;
            running.slots.close();
            while !running.jobs.lock().is_empty() {
                sleep(DRAIN_POLL).await;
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
        let mut tasks = JoinSet::new();
        let mut failures = 0;
        loop {
            let Err(error) = self.listen(&mut tasks, &mut failures).await;
            failures += 1;
            if failures >= MAX_FAILURES || !matches!(error, DispatchError::Unavailable(_)) {
                self.slots.close();
                while tasks.join_next().await.is_some() {}
                return error;
            }
            tracing::warn!(%error, "the job stream has ended");
            sleep(RECONNECT.delay(failures - 1)).await;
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
        let mut signals = timeout(STREAM_TIMEOUT, connect).await.map_err(|_| lost())??;
        loop {
            let signal =
                timeout(STREAM_TIMEOUT, signals.next()).await.ok().flatten().ok_or_else(lost)??;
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
                    let mut jobs = self.jobs.lock();
                    let cancellation = CancellationToken::new();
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
            let _slot = self.slots.acquire().await.map_err(|_| DispatchError::Fenced)?;
            let claim = line(&Claim { job: id.clone(), worker: self.setup.name.clone() });
            let token = self.setup.token.expose();
            let asked_at = Instant::now();
            let request = request_with_retries(
                &*self.dispatcher,
                Endpoint::SessionContext,
                token,
                claim,
                CLAIM_TIMEOUT,
            );
            let assignment = decode(&request.await?)?;
            self.run_job(assignment, asked_at, &cancellation).await
        };
        match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(()) | Err(DispatchError::Fenced)) => {}
            Ok(Err(error)) => tracing::warn!(job = id, %error, "a job is given up"),
            Err(_) => tracing::error!(job = id, "a job panicked"),
        }
        self.jobs.lock().remove(&id);
    }
}
