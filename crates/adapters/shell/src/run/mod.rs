//! Commands from their start to their end.

mod bridge;
mod child;
mod home;
mod job;
mod limits;
mod output;
mod search_path;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_plugin::{ToolContext, ToolError, ToolOutput};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub(crate) use self::job::Input;
use self::job::{Controls, Job};
use self::table::JobTable;
use crate::ShellConfig;
use crate::access::Access;
use crate::network::{Networks, Uplink};

const MAX_RUNNING: usize = 128;

/// A command, with all that decides how it runs.
pub(crate) struct Request {
    pub(crate) command: String,
    pub(crate) workdir: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) timeout: Duration,
    pub(crate) keeps_stdin: bool,
    pub(crate) has_terminal: bool,
    pub(crate) access: Access,
    pub(crate) config: Arc<ShellConfig>,
}

/// `text` as one word of a script.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The commands of a shell, which its successors share with it.
#[derive(Debug)]
pub(crate) struct Pool {
    pub(crate) background: JobTable,
    /// A command holds one permit until its last process is dead.
    slots: Arc<Semaphore>,
    networks: Networks,
    /// Counts a command until its notice has been sent.
    tasks: TaskTracker,
    /// Kills every command.
    shutdown: CancellationToken,
}

/// One shell's share in a [`Pool`].
#[derive(Debug, Clone)]
struct Share {
    pool: Arc<Pool>,
    /// Dropping the last clone shuts the pool down. `None` once the shell has stopped.
    keep_alive: Option<Arc<DropGuard>>,
}

/// Starts commands under one configuration. They are killed once this runner, and every runner
/// that shares its pool, has been stopped or dropped.
#[derive(Debug)]
pub(crate) struct Runner {
    uplink: Arc<Uplink>,
    share: Mutex<Share>,
}

impl Runner {
    pub(crate) fn new(config: &ShellConfig) -> Self {
        let pool = Arc::new(Pool {
            background: JobTable::default(),
            slots: Arc::new(Semaphore::new(MAX_RUNNING)),
            networks: Networks::default(),
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        });
        let keep_alive = Some(Arc::new(pool.shutdown.clone().drop_guard()));
        let uplink = Arc::new(Uplink::new(&config.env));
        Self { uplink, share: Mutex::new(Share { pool, keep_alive }) }
    }

    pub(crate) fn pool(&self) -> Arc<Pool> {
        self.share.lock().pool.clone()
    }

    /// Joins the pool of `predecessor` in place of this runner's own, unless it has stopped.
    pub(crate) fn succeed(&self, predecessor: &Self) {
        let share = predecessor.share.lock().clone();
        if share.keep_alive.is_some() {
            *self.share.lock() = share;
        }
    }

    /// Runs a command, which moves to the background after `yield_after`. Until then, dropping the
    /// future kills the command.
    pub(crate) async fn run(
        &self,
        request: Request,
        yield_after: Duration,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let pool = self.pool();
        // Taken before the check, so that a stop either refuses the command or waits for it.
        let task = pool.tasks.token();
        if self.share.lock().keep_alive.is_none() || context.cancellation.is_cancelled() {
            return Err(ToolError::new("not run: the run or the gateway is stopping"));
        }
        let slot = pool.slots.clone().try_acquire_owned();
        let slot = slot.map_err(|_| ToolError::new("too many commands are running"))?;
        let kill = CancellationToken::new();
        let kill_on_drop = kill.clone().drop_guard();
        let controls = Controls { kill, shutdown: pool.shutdown.clone(), slot, task };

        let start = {
            let pool = pool.clone();
            let uplink = self.uplink.clone();
            let context = context.clone();
            move || {
                let child = child::spawn(&request, &pool.networks, &uplink, &context)?;
                Job::start(child, &request, context, controls)
            }
        };
        let (job, _watching) = spawn_blocking(start).await??;

        let snapshot = job.poll(yield_after).await;
        if snapshot.exit.is_none() {
            pool.background.remember(job)?;
            kill_on_drop.disarm();
        }
        Ok(snapshot.into_output())
    }

    /// Refuses further commands. If no other runner shares the pool, also kills every command, and
    /// waits until they are dead and their sessions have been told.
    pub(crate) async fn stop(&self) {
        self.share.lock().keep_alive = None;
        let pool = self.pool();
        if pool.shutdown.is_cancelled() {
            pool.tasks.close();
            pool.tasks.wait().await;
        }
    }
}
