//! The gateway's half.
//!
//! The node that has claimed a run keeps its lease, and offers the turn as a job. A worker may then
//! talk to any node: each request names the lease, and the store decides whether that still stands.

mod answer;
mod config;
mod dispatch;
mod jobs;
mod lend;
mod pass;
mod token;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::{Attempt, Ledger, Run, RunStore};
use cheliped_sessions::SessionKey;
use cheliped_store::{Bus, Records, StoreError};
use cheliped_types::{Principal, RunKey, Token};
use cheliped_worker::{Host, HostError, Notifier, Turn, Worker};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::config::{TokenTooShort, WorkersConfig};
use self::jobs::Jobs;
pub use self::pass::Pass;

/// What a gateway lends to remote turns. There is one value for each configuration.
#[async_trait]
pub trait TurnHosts: Send + Sync + 'static {
    /// What `turn` is lent in place of this value, if its agent has models or tools of its own. The
    /// default has none.
    ///
    /// # Errors
    ///
    /// Fails if the agent cannot be looked up. The error is logged, and the worker tries again.
    async fn for_turn(&self, turn: &Turn) -> Result<Option<Arc<dyn TurnHosts>>, HostError> {
        let _ = turn;
        Ok(None)
    }

    /// The models, tools and hooks that remote turns reach.
    fn worker(&self) -> &Worker;

    /// The host that serves one request of `turn`.
    ///
    /// # Errors
    ///
    /// Fails if this node cannot serve the turn, as when it does not know the agent. The error is
    /// logged, and the worker tries again.
    fn host<'a>(
        &'a self,
        attempt: &'a Attempt,
        turn: &'a Turn,
    ) -> Result<Box<dyn Host + 'a>, HostError>;

    /// Reaches the session of `run`, which may have ended.
    fn notifier(&self, run: &Run, principal: &Principal) -> Notifier;
}

/// A gateway's remote workers. Keep one for the life of the process; clones share everything.
///
/// The ledger's executor hands each turn to [`dispatch`](Self::dispatch). The transport hands each
/// request to [`authorize`](Self::authorize) and then to [`answer`](Self::answer):
///
/// ```
/// use std::sync::Arc;
/// use cheliped_remote::{Answer, DispatchError, Dispatcher, Endpoint, TurnHosts, Workers};
///
/// struct InProcess {
///     workers: Workers,
///     hosts: Arc<dyn TurnHosts>,
/// }
///
/// #[async_trait::async_trait]
/// impl Dispatcher for InProcess {
///     async fn request(
///         &self,
///         endpoint: Endpoint,
///         token: &str,
///         body: bytes::Bytes,
///     ) -> Result<Answer, DispatchError> {
///         let pass = self.workers.authorize(endpoint, token).await?;
///         self.workers.answer(pass, self.hosts.clone(), &body).await
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Workers {
    ledger: Ledger,
    store: Arc<dyn RunStore>,
    jobs: Arc<Jobs>,
    /// `None` while no workers are configured.
    settings: Arc<Mutex<Option<Settings>>>,
    /// The jobs whose leases this node holds, by id.
    held: Arc<Mutex<HashMap<String, HeldJob>>>,
    closed: CancellationToken,
}

#[derive(Clone)]
struct Settings {
    token: Token,
    /// Fires when `token` stops being accepted.
    revoked: CancellationToken,
    status_interval: Duration,
    poll: Duration,
}

/// What a job began with, and keeps through a reload.
#[derive(Clone)]
struct HeldJob {
    hosts: Arc<dyn TurnHosts>,
    status_interval: Duration,
}

impl Workers {
    /// Refuses every worker until it is [configured](Self::configure).
    pub fn new(
        ledger: Ledger,
        store: Arc<dyn RunStore>,
        records: Arc<dyn Records>,
        bus: Arc<dyn Bus>,
    ) -> Self {
        Self {
            ledger,
            store,
            jobs: Arc::new(Jobs::new(records, bus)),
            settings: Arc::default(),
            held: Arc::default(),
            closed: CancellationToken::new(),
        }
    }

    /// Replaces the settings. `None` takes no workers, and nor does a `config` that fails its
    /// [check](WorkersConfig::check). `poll` is how often a running job is read from the store, in
    /// case the bus has lost its end.
    ///
    /// If the token changes or goes, the open job streams end, so that their workers show a token
    /// again. Jobs that have begun keep their settings.
    pub fn configure(&self, config: Option<&WorkersConfig>, poll: Duration) {
        let config = config.filter(|config| config.check().is_ok());
        let mut settings = self.settings.lock();
        let previous = settings.take();
        *settings = config.map(|config| Settings {
            token: Token::new(config.token.expose().trim()),
            revoked: self.closed.child_token(),
            status_interval: config.status_interval(),
            poll,
        });
        match (previous, settings.as_mut()) {
            (Some(old), Some(new)) if old.token == new.token => new.revoked = old.revoked,
            (Some(old), _) => old.revoked.cancel(),
            (None, _) => {}
        }
    }

    /// Ends the open job streams and refuses new ones, for good. Running jobs are still served.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Deletes the jobs of the runs that `is_erased_run` picks, and forgets which workers had
    /// `sessions`. This works also while no workers are configured.
    ///
    /// # Errors
    ///
    /// Fails if the store does. The call is safe to repeat.
    pub async fn erase(
        &self,
        is_erased_run: impl Fn(&RunKey) -> bool,
        sessions: &[SessionKey],
    ) -> Result<(), StoreError> {
        self.jobs.erase(is_erased_run, sessions).await
    }

    fn settings(&self) -> Option<Settings> {
        self.settings.lock().clone()
    }

    fn held(&self, id: &str) -> Option<HeldJob> {
        self.held.lock().get(id).cloned()
    }
}

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workers").field("jobs", &self.held.lock().len()).finish_non_exhaustive()
    }
}
