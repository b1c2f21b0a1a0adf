//! Commands from their start to their end, and the table of those in the background.

mod bridge;
mod child;
mod job;
mod output;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_plugin::{ToolContext, ToolError, ToolOutput};
use cheliped_sessions::SessionKey;
use cheliped_types::Principal;
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::job::Job;
use crate::ShellConfig;
use crate::access::Access;
use crate::network::Networks;

const MAX_RUNNING: u32 = 128;
const MAX_BACKGROUND_PER_SESSION: usize = 16;
const MAX_ENDED: usize = 64;

/// A command, with all that decides how it runs.
pub(crate) struct Request {
    pub(crate) command: String,
    pub(crate) workdir: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) timeout: Duration,
    pub(crate) keeps_stdin: bool,
    pub(crate) access: Access,
}

/// Dropping it kills every command.
#[derive(Debug)]
pub(crate) struct Jobs {
    config: Arc<ShellConfig>,
    /// Oldest first.
    background: Mutex<Vec<Arc<Job>>>,
    /// A command holds one until its last process is dead.
    slots: Arc<Semaphore>,
    networks: Arc<Networks>,
    stop: CancellationToken,
}

impl Jobs {
    pub(crate) fn new(config: Arc<ShellConfig>) -> Self {
        let slots = Arc::new(Semaphore::new(MAX_RUNNING as usize));
        let networks = Arc::new(Networks::new(&config.env));
        Self {
            config,
            background: Mutex::default(),
            slots,
            networks,
            stop: CancellationToken::new(),
        }
    }

    /// Runs a command, which moves to the background once `patience` is spent. Until then,
    /// dropping the future kills it.
    pub(crate) async fn run(
        &self,
        request: Request,
        patience: Duration,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let slot = self.slots.clone().try_acquire_owned();
        let stop = self.stop.child_token();
        if stop.is_cancelled() || context.cancellation.is_cancelled() {
            return Err(ToolError::new("not run: the run or the gateway is stopping"));
        }
        let slot = slot.map_err(|_| ToolError::new("too many commands are running"))?;
        let kill_on_drop = stop.clone().drop_guard();

        let (config, context) = (self.config.clone(), context.clone());
        let networks = self.networks.clone();
        let (job, _attention) = spawn_blocking(move || {
            let child = child::spawn(&request, &config, &networks, &context)?;
            Job::start(child, &request, config, context, stop, slot)
        })
        .await??;

        let report = job.poll(patience).await;
        if report.exit.is_none() {
            self.remember(job)?;
            kill_on_drop.disarm();
        }
        let mut output = ToolOutput::from(report.to_string());
        output.failure = report.failure();
        Ok(output)
    }

    /// The background commands of `session` that `principal` may use. In a shared session, writing
    /// to someone else's command would give a guest that command's rights.
    pub(crate) fn of(&self, session: &SessionKey, principal: &Principal) -> Vec<Arc<Job>> {
        let is_visible =
            |job: &&Arc<Job>| job.session == *session && principal.controls(&job.principal);
        self.pruned().iter().filter(is_visible).cloned().collect()
    }

    pub(crate) fn forget(&self, job: &Arc<Job>) {
        self.pruned().retain(|other| !Arc::ptr_eq(job, other));
    }

    /// Kills and forgets the background commands of `session`, and waits until they are dead.
    pub(crate) async fn erase(&self, session: &SessionKey) {
        let jobs = Vec::from_iter(self.pruned().extract_if(.., |job| job.session == *session));
        join_all(jobs.iter().map(|job| job.kill())).await;
    }

    /// Kills every command, and waits until they are dead.
    pub(crate) async fn stop(&self) {
        self.stop.cancel();
        let _ = self.slots.acquire_many(MAX_RUNNING).await;
    }

    fn remember(&self, job: Arc<Job>) -> Result<(), ToolError> {
        let mut jobs = self.pruned();
        let running =
            jobs.iter().filter(|other| other.session == job.session && other.ended_at().is_none());
        if running.count() >= MAX_BACKGROUND_PER_SESSION {
            let why = "the command was killed: this session has too many in the background";
            return Err(ToolError::new(why));
        }
        jobs.push(job);
        Ok(())
    }

    fn pruned(&self) -> MutexGuard<'_, Vec<Arc<Job>>> {
        let mut jobs = self.background.lock();
        let mut ends: Vec<_> = jobs.iter().filter_map(|job| job.ended_at()).collect();
        ends.sort_unstable();
        let evicted = ends.iter().nth_back(MAX_ENDED);
        let retention = Duration::from_millis(self.config.cleanup_ms);
        jobs.retain(|job| {
            job.ended_at().is_none_or(|end| end.elapsed() < retention && Some(&end) > evicted)
        });
        jobs
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
