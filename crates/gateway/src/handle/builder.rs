use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_agents::config::GatewayConfig;
use cheliped_agents::{
    AgentDefinition, AgentRequest, AgentSource, Error, Setup, StartError, Store,
};
use cheliped_delivery::Account;
use cheliped_protocol::wire::{self, Method};
use cheliped_store::{Bus, Clock};
use cheliped_worker::{BoxError, ContextEngine, DynTool, Model, Plugin, Propagator, Runtime};

use super::Gateway;
use super::process::{Ports, Process};
use crate::caller::TextMode;
use crate::methods::Methods;

/// The parts of a gateway that has not started yet. Begin with [`Gateway::builder`].
///
/// ```
/// use cheliped_gateway::Gateway;
/// use cheliped_testkit::{Reply, ScriptedModel};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), cheliped_gateway::StartError> {
/// let gateway = Gateway::builder()
///     .model("demo", ScriptedModel::new(|_| Reply::text("Hello.")))
///     .configure(|config| config.agents.defaults.timeout_seconds = Some(300))
///     .gateway_tools()
///     .start()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct GatewayBuilder {
    pub(super) setup: Setup,
    pub(super) methods: Methods<Gateway>,
    ports: Ports,
}

impl GatewayBuilder {
    /// Replaces the whole configuration, including what [`configure`](Self::configure) has set.
    pub fn config(mut self, config: GatewayConfig) -> Self {
        self.setup.config = config;
        self
    }

    /// Changes the configuration in place. It starts as [`GatewayConfig::default`].
    pub fn configure(mut self, change: impl FnOnce(&mut GatewayConfig)) -> Self {
        change(&mut self.setup.config);
        self
    }

    /// Keeps all state in `store`. By default the state is kept in memory, and lost on exit.
    pub fn store(self, store: impl Store) -> Self {
        self.shared_store(Arc::new(store))
    }

    /// Keeps all state in a `store` that is also used elsewhere. See [`store`](Self::store).
    pub fn shared_store(mut self, store: Arc<dyn Store>) -> Self {
        self.ports.store = Some(store);
        self
    }

    /// Joins the other gateways on the same store over `bus`: clients get the events of all, and
    /// each account that polls is received by one of them. By default a gateway works alone.
    pub fn bus(mut self, bus: Arc<dyn Bus>) -> Self {
        self.ports.bus = Some(bus);
        self
    }

    /// Tells the time by `clock`, in place of the system's. Runs and leases go by the store's
    /// clock.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.ports.clock = Some(clock);
        self
    }

    /// Serves the models `<provider>/...` with `model`. Call this again for each further API key.
    pub fn model(mut self, provider: &str, model: impl Model) -> Self {
        self.setup.worker.add_model(provider, model);
        self
    }

    /// Hands the turns of the models `<name>/...` to `runtime`.
    pub fn runtime(mut self, name: &str, runtime: impl Runtime) -> Self {
        self.setup.worker.add_runtime(name, runtime);
        self
    }

    /// Lets `engine`, in place of the built-in one, decide what models see of a conversation.
    pub fn context_engine(mut self, engine: impl ContextEngine) -> Self {
        self.setup.worker.set_context_engine(engine);
        self
    }

    /// Offers `tool` to every agent.
    pub fn tool(mut self, tool: impl DynTool) -> Self {
        self.setup.worker.add_tool(tool);
        self
    }

    /// Has `transcriber` write down voice notes, if those that were added before it fail.
    pub fn transcriber(mut self, transcriber: impl cheliped_worker::Transcriber) -> Self {
        self.setup.worker.add_transcriber(transcriber);
        self
    }

    /// Asks `look_up` for the agent of each turn of a [tenant's user](Gateway::user). Without this,
    /// every user gets the default agent.
    ///
    /// The function is called when an input is sent, and again at each attempt. Nothing is kept, so a
    /// change holds from the next turn, and an idle tenant costs nothing. Return `None` to refuse the
    /// input as [`Error::UnknownTenant`]. An error, or no answer within 15 seconds, refuses it as
    /// retryable, and has a stored run wait.
    ///
    /// ```
    /// use cheliped_agents::AgentDefinition;
    /// use cheliped_gateway::Gateway;
    ///
    /// let builder = Gateway::builder().agents(|request| async move {
    ///     let role = format!("You answer for the shop {}.", request.tenant);
    ///     Ok(Some(AgentDefinition::new().instructions(role)))
    /// });
    /// ```
    pub fn agents<F>(mut self, look_up: impl Fn(AgentRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<AgentDefinition>, BoxError>> + Send + 'static,
    {
        self.setup.agent_source = Some(AgentSource::new(look_up));
        self
    }

    /// Erases each conversation of a tenant's user that has not changed for `period`. The gateway
    /// looks for them every 30 minutes. By default conversations are kept until they are erased.
    pub fn retention(mut self, period: Duration) -> Self {
        self.setup.retention = Some(period);
        self
    }

    /// Lets `propagator` join the spans of each run to the trace of whoever asked for it.
    pub fn propagator(mut self, propagator: impl Propagator) -> Self {
        self.setup.worker.set_propagator(propagator);
        self
    }

    /// Receives and sends messages by `account`. A bare channel lets strangers in by pairing alone;
    /// an [`Account`] carries other settings. A platform's first account is its default one.
    pub fn channel(mut self, account: impl Into<Account>) -> Self {
        self.setup.accounts.push(account.into());
        self
    }

    /// Offers the gateway's own tools: those for sub-agents, sessions, the chat and scheduled jobs.
    /// By default they are not offered.
    pub fn gateway_tools(mut self) -> Self {
        self.setup.has_gateway_tools = true;
        self
    }

    /// Lets scheduled jobs report to URLs, through `webhooks`. By default such jobs are refused.
    #[cfg(feature = "cron")]
    pub fn job_webhooks(mut self, webhooks: impl cheliped_cron::Webhooks) -> Self {
        self.setup.job_webhooks = Some(Arc::new(webhooks));
        self
    }

    /// Adds the tools, models, hooks and services of `plugin`.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.setup.worker.add_plugin(plugin);
        self
    }

    /// Answers the RPC method `M` with `handler`, over the wire and in [`Gateway::call`]. The
    /// server checks `M::SCOPE` first. The handle that `handler` gets has an owner's authority,
    /// whoever calls.
    ///
    /// The start fails if the protocol has a method of that name.
    ///
    /// ```
    /// use cheliped_gateway::Gateway;
    /// use cheliped_protocol::wire::{Method, Scope};
    ///
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Double {
    ///     number: u32,
    /// }
    ///
    /// impl Method for Double {
    ///     const NAME: &str = "acme.double";
    ///     const SCOPE: Option<Scope> = Some(Scope::READ);
    ///     type Output = u64;
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let double = async |params: Double, _: Gateway| Ok(2 * u64::from(params.number));
    /// let gateway = Gateway::builder().method(double).start().await?;
    /// assert_eq!(gateway.call(Double { number: 21 }).await?, 42);
    /// # Ok(())
    /// # }
    /// ```
    pub fn method<M: Method, F>(
        mut self,
        handler: impl Fn(M, Gateway) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<M::Output, Error>> + Send + 'static,
    {
        self.methods.add_fn(handler);
        self
    }

    /// Finds what [`start`](Self::start) would refuse. The check creates nothing and connects to
    /// nothing, so a workspace that the system will not let it create goes unnoticed.
    ///
    /// # Errors
    ///
    /// Fails with the first setting that is wrong.
    pub async fn check(&self) -> Result<(), StartError> {
        self.check_methods()?;
        self.setup.check().await
    }

    pub(super) fn check_methods(&self) -> Result<(), StartError> {
        match self.methods.names().find(|name| wire::METHODS.contains(name)) {
            Some(name) => Err(StartError::config(
                name.into(),
                "the protocol has this method; choose another name".into(),
            )),
            None => Ok(()),
        }
    }

    /// Starts the gateway on the current tokio runtime. The gateway at once takes up whatever runs
    /// the store holds from before.
    ///
    /// # Errors
    ///
    /// Fails as [`StartError::Config`] if a setting is wrong, and as [`StartError::Workspace`] if a
    /// workspace cannot be created. Nothing has started then.
    pub async fn start(self) -> Result<Gateway, StartError> {
        self.check_methods()?;
        let process = Process::start(self.ports, self.setup, self.methods).await?;
        Ok(Gateway { process, text: TextMode::Verbatim })
    }
}

impl fmt::Debug for GatewayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayBuilder").field("setup", &self.setup).finish_non_exhaustive()
    }
}
