//! One snapshot of the configuration. A reload makes a new one, and running turns keep the old.

mod heartbeats;
mod models;
mod prices;
mod turn;

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use cheliped_delivery::Accounts;
use cheliped_heartbeat::AgentHeartbeat;
use cheliped_sessions::{SessionDraft, SessionEntry, SessionKey};
use cheliped_types::{Message, ModelRef, RunContext, TenantUser, UserMessage};
use cheliped_worker::Worker;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::AgentSource;
use crate::config::GatewayConfig;
use crate::error::{Error, StartError};
use crate::roster::{DefinedAgent, Roster};

const DEFAULT_TIMEOUT_SECONDS: u64 = 172_800;

/// All that a reload can replace: the configuration, the models and tools, and the chat accounts.
#[derive(Default)]
#[non_exhaustive]
pub struct Setup {
    /// How the agents behave.
    pub config: GatewayConfig,
    /// The models, tools and plugins.
    pub worker: Worker,
    /// The chat accounts. A platform's first account is its default one.
    pub accounts: Accounts,
    /// If true, agents get the tools for sub-agents, sessions, chats and jobs. Defaults to false.
    pub has_gateway_tools: bool,
    /// Where the agents of tenants' users are looked up. By default they get the default agent.
    pub agent_source: Option<AgentSource>,
    /// How long the conversation of a tenant's user is kept after its last change. The default is
    /// for ever.
    pub retention: Option<Duration>,
    /// The client by which scheduled jobs report to URLs. Without one, such jobs are refused.
    #[cfg(feature = "cron")]
    pub job_webhooks: Option<Arc<dyn cheliped_cron::Webhooks>>,
}

/// A [`Setup`] that has been checked, and that never changes.
pub struct Settings {
    /// How the agents behave.
    pub config: GatewayConfig,
    /// The agents.
    pub roster: Roster,
    /// The models, tools and plugins.
    pub worker: Arc<Worker>,
    /// The chat accounts.
    pub accounts: Accounts,
    pub(crate) budget: Arc<cheliped_budget::Policy>,
    pub(crate) heartbeats: Vec<AgentHeartbeat>,
    pub(crate) has_gateway_tools: bool,
    agent_source: Option<AgentSource>,
    pub(crate) retention: Option<Duration>,
    #[cfg(feature = "cron")]
    pub(crate) job_webhooks: Option<Arc<dyn cheliped_cron::Webhooks>>,
    /// Fires when these settings are dropped, which is when no turn and no request uses them.
    pub(crate) unused: CancellationToken,
    _in_use: DropGuard,
}

impl Setup {
    /// Finds what a start would refuse. The check creates nothing and connects to nothing, so a
    /// workspace that the system will not let it create goes unnoticed.
    ///
    /// # Errors
    ///
    /// Fails with the first setting that is wrong.
    pub async fn check(&self) -> Result<(), StartError> {
        self.resolve()?;
        for path in self.config.agents.workspaces() {
            let cause = match tokio::fs::metadata(&path).await {
                Ok(found) if !found.is_dir() => ErrorKind::NotADirectory.into(),
                Err(cause) if cause.kind() != ErrorKind::NotFound => cause,
                _ => continue,
            };
            return Err(StartError::Workspace { path, cause });
        }
        Ok(())
    }

    fn resolve(&self) -> Result<(Roster, Vec<AgentHeartbeat>), StartError> {
        let config = &self.config;
        self.accounts.check().map_err(|error| StartError::config(error.setting, error.problem))?;
        if let Some(name) = &config.agents.defaults.user_timezone {
            jiff::tz::TimeZone::get(name.trim()).map_err(|error| {
                StartError::config("agents.defaults.userTimezone".into(), error.to_string())
            })?;
        }
        if let Some(workers) = &config.workers {
            workers
                .check()
                .map_err(|error| StartError::config("workers.token".into(), error.to_string()))?;
        }
        let roster = Roster::new(config, &self.worker)?;
        prices::check_prices(config, &roster, &self.worker)?;
        let heartbeats = roster.iter().map(|agent| heartbeats::of(config, &roster, agent));
        let heartbeats = heartbeats.collect::<Result<_, _>>()?;
        Ok((roster, heartbeats))
    }
}

impl Settings {
    /// Checks `setup` and creates its workspaces.
    pub(crate) async fn new(mut setup: Setup, previous: Option<&Self>) -> Result<Self, StartError> {
        setup.worker.configure(setup.config.worker.clone());
        let (roster, heartbeats) = setup.resolve()?;
        for path in setup.config.agents.workspaces() {
            let created = tokio::fs::create_dir_all(&path).await;
            created.map_err(|cause| StartError::Workspace { path, cause })?;
        }
        let mut accounts = setup.accounts;
        if let Some(previous) = previous {
            accounts = accounts.succeeding(&previous.accounts);
        }
        let config = &setup.config;
        let mut budget =
            cheliped_budget::Policy::new(config.budgets.clone(), config.session.time_zone.clone());
        budget.has_repeats = config.workers.is_some();
        let unused = CancellationToken::new();
        Ok(Self {
            budget: Arc::new(budget),
            config: setup.config,
            worker: Arc::new(setup.worker),
            has_gateway_tools: setup.has_gateway_tools,
            agent_source: setup.agent_source,
            retention: setup.retention,
            #[cfg(feature = "cron")]
            job_webhooks: setup.job_webhooks,
            _in_use: unused.clone().drop_guard(),
            unused,
            roster,
            accounts,
            heartbeats,
        })
    }

    /// The agent for a turn of `user` with `context`. `None` if there is no source of agents.
    pub(crate) async fn look_up(
        &self,
        user: &TenantUser,
        context: &RunContext,
    ) -> Result<Option<DefinedAgent>, Error> {
        let Some(source) = &self.agent_source else { return Ok(None) };
        self.roster.look_up(source, &self.worker, user, context).await.map(Some)
    }

    /// Fails unless a turn of `user` with `context` would have an agent.
    pub async fn check_agent(&self, user: &TenantUser, context: &RunContext) -> Result<(), Error> {
        self.look_up(user, context).await.map(drop)
    }

    /// `input` as the plugins' hooks leave it for the transcript of `session`.
    pub async fn screened(&self, session: &SessionKey, input: UserMessage) -> UserMessage {
        let mut message = Message::User(input);
        self.worker.hooks().before_write(session, &mut message).await;
        if let Message::User(input) = message { input } else { UserMessage::new("") }
    }

    /// The time limit of a run whose caller has `asked_ms`, or has not asked. Zero asks for none.
    pub fn timeout_ms(&self, asked_ms: Option<u64>) -> Option<u64> {
        let seconds =
            self.config.agents.defaults.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Some(asked_ms.unwrap_or(seconds.saturating_mul(1000))).filter(|&ms| ms > 0)
    }

    pub(crate) fn has_message_tool(&self) -> bool {
        self.has_gateway_tools && self.accounts.iter().next().is_some()
    }

    /// The model that the next turn of `session`, which has `entry`, would use.
    pub fn next_model(&self, session: &SessionKey, entry: &SessionEntry) -> Option<ModelRef> {
        self.roster.get(session.agent()).ok()?.model(Some(entry))
    }

    /// Fails as [`Error::SendBlocked`] if the send policy forbids messages in `session`.
    pub fn check_send_policy(&self, session: &SessionDraft) -> Result<(), Error> {
        let is_allowed = self.config.session.send_policy.allows(session.key(), session.entry());
        is_allowed.then_some(()).ok_or(Error::SendBlocked)
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { config, worker, .. } = self;
        f.debug_struct("Setup")
            .field("config", config)
            .field("worker", worker)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("config", &self.config).finish_non_exhaustive()
    }
}
