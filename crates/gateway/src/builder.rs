mod check;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_admission::{Ledger, RunStore};
use cheliped_delivery::{Account, Courier};
use cheliped_store::{Blobs, Bus, Clock, Records};
use cheliped_worker::{ContextEngine, DynTool, Model, Plugin, Runtime, Worker};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agents::Agents;
use crate::approvals::Approvals;
use crate::beats::{Beats, keep_beating};
use crate::budget::Meter;
use crate::caller::TextMode;
use crate::channels::{self, Channels, Sending};
use crate::core::{Core, Shared};
use crate::devices::Devices;
use crate::events::Live;
use crate::site::Site;
use crate::workers::Workers;
use crate::{Gateway, GatewayConfig, maintenance, tasks, tools};

/// Every port that a gateway needs of its store. Whatever implements them is one.
pub trait Store: RunStore + Records + Blobs {}

impl<S: RunStore + Records + Blobs> Store for S {}

/// Why a gateway did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The configuration contradicts itself.
    #[error("{path}: {problem}")]
    #[non_exhaustive]
    Config {
        /// The setting.
        path: String,
        /// What is wrong with it.
        problem: String,
    },
    /// An agent's folder cannot be made.
    #[error("cannot create the workspace {}: {cause}", path.display())]
    #[non_exhaustive]
    Workspace {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

impl StartError {
    pub(crate) fn config(path: String, problem: String) -> Self {
        Self::Config { path, problem }
    }
}

/// The parts of a gateway that has not started yet.
#[derive(Default)]
#[must_use]
pub struct GatewayBuilder {
    config: GatewayConfig,
    worker: Worker,
    store: Option<Arc<dyn Store>>,
    bus: Option<Arc<dyn Bus>>,
    clock: Option<Arc<dyn Clock>>,
    has_gateway_tools: bool,
    accounts: Vec<Account>,
    #[cfg(feature = "cron")]
    webhooks: Option<crate::jobs::SetWebhooks>,
}

impl GatewayBuilder {
    /// Replaces the configuration.
    pub fn config(self, config: GatewayConfig) -> Self {
        Self { config, ..self }
    }

    /// Changes the configuration.
    pub fn configure(mut self, change: impl FnOnce(&mut GatewayConfig)) -> Self {
        change(&mut self.config);
        self
    }

    /// Keeps everything in `store`. Without one it is kept in memory, and lost on exit.
    pub fn store(self, store: impl Store) -> Self {
        self.shared_store(Arc::new(store))
    }

    /// As [`store`](Self::store), for a store that is also used elsewhere.
    pub fn shared_store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Joins the other gateways on the same store over `bus`: clients hear the events of all, and each
    /// account that polls is received by one of them.
    pub fn bus(self, bus: Arc<dyn Bus>) -> Self {
        Self { bus: Some(bus), ..self }
    }

    /// Tells the time by `clock`. Runs and leases go by the store's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Serves the models `<provider>/...` with `model`. Call it again for each further key.
    pub fn model(mut self, provider: &str, model: impl Model) -> Self {
        self.worker.add_model(provider, model);
        self
    }

    /// Hands the turns of the models `<name>/...` to `runtime`.
    pub fn runtime(mut self, name: &str, runtime: impl Runtime) -> Self {
        self.worker.add_runtime(name, runtime);
        self
    }

    /// Lets `engine` decide what models see of a conversation.
    pub fn context_engine(mut self, engine: impl ContextEngine) -> Self {
        self.worker.set_context_engine(engine);
        self
    }

    /// Offers `tool` to every agent.
    pub fn tool(mut self, tool: impl DynTool) -> Self {
        self.worker.add_tool(tool);
        self
    }

    /// Receives and sends by `account`. A bare channel lets strangers in by pairing alone; an
    /// [`Account`] carries other settings. A platform's first account is its default one.
    pub fn channel(mut self, account: impl Into<Account>) -> Self {
        self.accounts.push(account.into());
        self
    }

    /// Offers the gateway's own tools: those for sub-agents, sessions, the chat and scheduled jobs.
    pub fn gateway_tools(self) -> Self {
        Self { has_gateway_tools: true, ..self }
    }

    /// Lets scheduled jobs report to URLs, through `webhooks`.
    #[cfg(feature = "cron")]
    pub fn job_webhooks(self, webhooks: impl cheliped_cron::Webhooks) -> Self {
        Self { webhooks: Some(Box::new(|scheduler| scheduler.webhooks(webhooks))), ..self }
    }

    /// Adds the tools, models, hooks and services of `plugin`.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.worker.add_plugin(plugin);
        self
    }

    /// Starts the gateway on the current tokio runtime. It at once takes up whatever runs the
    /// store holds from before.
    pub async fn start(mut self) -> Result<Gateway, StartError> {
        let site = Site::new(self.store.take(), self.clock.take(), self.bus.take());
        self.start_at(Arc::new(site)).await
    }

    pub(crate) async fn start_at(self, site: Arc<Site>) -> Result<Gateway, StartError> {
        let Self { config, mut worker, has_gateway_tools, accounts, .. } = self;
        channels::check(&accounts)?;
        check::time_zone(&config)?;
        worker.configure(config.worker.clone());
        let agents = Agents::new(&config, &worker)?;
        crate::budget::check_prices(&config, &agents, &worker)?;
        let workspaces: Vec<_> =
            agents.iter().filter_map(|agent| agent.workspace.clone()).collect();
        for path in workspaces {
            tokio::fs::create_dir_all(&path)
                .await
                .map_err(|cause| StartError::Workspace { path, cause })?;
        }

        let (store, clock, bus, hub) =
            (site.store.clone(), site.clock.clone(), site.bus.clone(), site.hub.clone());
        let workers = config
            .workers
            .as_ref()
            .map(|workers| Workers::new(workers, store.clone(), bus.clone()))
            .transpose()?;

        let beats = Arc::new(Beats::new(&config, &agents, store.clone())?);
        let settling = Arc::<Notify>::default();
        let mut ledger = config.ledger.clone();
        let defaults = &config.agents.defaults;
        let for_this_machine =
            || std::thread::available_parallelism().map_or(8, |cpus| (4 * cpus.get()).max(8));
        ledger.lanes.insert(
            "main".into(),
            defaults.max_concurrent.map_or_else(for_this_machine, NonZeroUsize::get),
        );
        ledger.lanes.insert(
            "subagent".into(),
            defaults.subagents.max_concurrent.map_or(8, NonZeroUsize::get),
        );
        #[cfg(feature = "cron")]
        ledger.lanes.extend(config.cron.max_concurrent_runs.map(|most| ("cron".into(), most)));
        ledger.sessions = config.session.clone();

        worker.share_cooldowns(store.clone(), clock.clone());
        let meter = Meter::new(&config, store.clone(), clock.clone());
        let metrics = site.metrics.clone();
        let live = Live::new(hub.clone(), clock.clone());
        worker.start().await;
        let setup = tools::Setup {
            config: &config,
            has_channels: !accounts.is_empty(),
            has_gateway_tools,
            is_beat: false,
        };
        let courier = (Courier::builder(store.clone()).blobs(store.clone()).records(store.clone()))
            .clock(clock.clone())
            .hooks(Sending::new(
                &config,
                worker.hooks().clone(),
                store.clone(),
                beats.clone(),
                settling.clone(),
                metrics.clone(),
            ));
        let courier =
            accounts.into_iter().fold(courier, |courier, account| courier.account(account)).start();
        let shared = Arc::new(Shared {
            approvals: Approvals::new(store.clone()),
            channels: Channels::new(&config, courier.accounts(), store.clone()),
            courier,
            tools: tools::specs(setup),
            beat_tools: tools::specs(tools::Setup { is_beat: true, ..setup }),
            beats,
            settling,
            workers,
            task_ended: Arc::default(),
            process: Arc::downgrade(&site),
            core: Arc::default(),
            config,
            agents,
            worker,
            store: store.clone(),
            clock,
            hub,
            live,
            meter,
            metrics,
        });
        let core = Arc::new(Core {
            #[cfg(feature = "cron")]
            scheduler: crate::jobs::start(&shared, bus.clone(), self.webhooks),
            ledger: match site.cores().last() {
                Some(before) => before.ledger.successor(shared.clone(), ledger),
                None => Ledger::start(store.clone(), bus, shared.clone(), ledger),
            },
            devices: Devices::new(store),
            stopping: CancellationToken::new(),
            stopped: site.closing.child_token(),
            owners: TaskTracker::new(),
            closing: site.closing.clone(),
            connections: site.connections.clone(),
            site,
            shared,
        });
        let (weak, shared) = (Arc::downgrade(&core), core.shared.clone());
        let _ = core.core.set(weak.clone());
        core.site.install(&core);
        core.spawn(maintenance::run(weak.clone()));
        for account in core.courier.accounts().iter() {
            let polls =
                account.channel().inbound().is_some_and(|inbound| inbound.webhook().is_none());
            let stopping = core.stopping.clone();
            match core.site.is_clustered && polls {
                true => core.spawn(
                    core.owners
                        .track_future(channels::Ownership::new(&core, account.clone()).run()),
                ),
                false => core.spawn(stopping.run_until_cancelled_owned(channels::keep_connected(
                    weak.clone(),
                    account.clone(),
                ))),
            }
        }
        for heart in core.beats.hearts() {
            core.spawn(keep_beating(weak.clone(), heart.clone()));
        }
        core.spawn(tasks::keep_reporting(weak, core.task_ended.clone()));
        core.spawn(async move { shared.meter.keep_saving().await });
        Ok(Gateway { core, text: TextMode::Verbatim })
    }
}

impl fmt::Debug for GatewayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayBuilder")
            .field("config", &self.config)
            .field("worker", &self.worker)
            .finish_non_exhaustive()
    }
}
