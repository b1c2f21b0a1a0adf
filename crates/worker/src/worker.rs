use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cheliped_sessions::{Log, SessionKey};
use cheliped_store::{Clock, Records};
use cheliped_types::{
    Message, ModelRef, Principal, RunKey, ThinkingLevel, TurnOutcome, TurnSpec, is_default, record,
};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::call::{Cooldowns, levels};
use crate::context::Engine;
use crate::prompt::Carried;
use crate::tools::Toolbox;
use crate::{
    ContextEngine, DynTool, HookChain, Host, HostError, Model, ModelInfo, Runtime, Service,
    WorkerConfig, turn,
};

record! {
    /// A turn for a worker to run or to continue. Its input is already in the transcript.
    pub struct Turn {
        /// The run.
        run: RunKey,
        /// Its session.
        session: SessionKey,
        /// The extent of the session's transcript.
        log: Log,
        /// How to run it.
        spec: TurnSpec,
    } optional {
        /// Whose authority it has. The default is the operator's.
        principal: Principal,
        /// Whether guests read its session, or may come to.
        has_guests: bool,
        /// Whether an earlier attempt has worked on it.
        resumed: bool,
        /// Whether the last one left it [parked](cheliped_types::TurnStatus::Parked).
        unparked: bool,
        /// The chat channel that its reply goes to.
        channel: Option<String>,
        /// How long the whole run may take.
        timeout_ms: Option<u64>,
        /// The session that it works for, if that is not its own.
        home: Option<SessionKey>,
        /// What its model is shown before its own conversation, as far as there is room.
        backdrop: Vec<Message>,
    }
}

/// The models and tools that turns are run with.
#[derive(Default)]
pub struct Worker {
    pub(crate) config: WorkerConfig,
    /// Each provider once for each of its keys.
    pub(crate) providers: BTreeMap<String, Vec<Arc<dyn Model>>>,
    pub(crate) runtimes: BTreeMap<String, Arc<dyn Runtime>>,
    pub(crate) tools: Toolbox,
    pub(crate) engine: Engine,
    pub(crate) cooldowns: Arc<Cooldowns>,
    pub(crate) hooks: HookChain,
    /// Each with its plugin's name.
    pub(crate) services: Vec<(String, Box<dyn Service>)>,
    pub(crate) stopped: OnceCell<()>,
    /// What a gateway has sent with the job, if this worker runs one remotely.
    pub(crate) carried: Arc<Carried>,
}

impl Worker {
    /// Replaces the configuration.
    pub fn configure(&mut self, config: WorkerConfig) {
        self.config = config;
    }

    /// Keeps the cooldowns of failing keys in `records`, so that restarts and other nodes heed them.
    pub fn share_cooldowns(&mut self, records: Arc<dyn Records>, clock: Arc<dyn Clock>) {
        self.cooldowns = Arc::new(Cooldowns::new(records, clock));
    }

    /// Serves the models `<provider>/...` with `model`.
    ///
    /// Add the same provider again for each further key. Sessions are spread over the keys, and
    /// move to another while theirs is failing.
    pub fn add_model(&mut self, provider: &str, model: impl Model) {
        self.providers.entry(provider.trim().to_lowercase()).or_default().push(Arc::new(model));
    }

    /// Hands the turns of the models `<name>/...` to `runtime`.
    pub fn add_runtime(&mut self, name: &str, runtime: impl Runtime) {
        self.runtimes.insert(name.trim().to_lowercase(), Arc::new(runtime));
    }

    /// Offers `tool` to models, in place of any earlier one of its name.
    pub fn add_tool(&mut self, tool: impl DynTool) {
        self.tools.add(Arc::new(tool), "");
    }

    /// The plugins' hooks.
    pub fn hooks(&self) -> &HookChain {
        &self.hooks
    }

    /// Lets `engine` decide what models see of a conversation.
    pub fn set_context_engine(&mut self, engine: impl ContextEngine) {
        self.engine = Engine::new(Box::new(engine));
    }

    /// The names of the providers and the runtimes.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().chain(self.runtimes.keys()).map(String::as_str)
    }

    /// The models that the providers list, each with its provider's name.
    pub fn catalog(&self) -> impl Iterator<Item = (&str, &ModelInfo)> {
        let providers =
            self.providers.iter().filter_map(|(name, keys)| Some((name.as_str(), keys.first()?)));
        providers.flat_map(|(name, model)| model.catalog().iter().map(move |info| (name, info)))
    }

    /// What is known about `model`; `None` if nothing serves it. The id `auto` stands for the first
    /// model that its provider lists.
    pub fn model_info(&self, model: &ModelRef) -> Option<ModelInfo> {
        let catalog = match self.providers.get(&model.provider).and_then(|keys| keys.first()) {
            Some(provider) => provider.catalog(),
            None => self.runtime(model).map(|_| &[])?,
        };
        let listed = catalog
            .iter()
            .find(|info| info.id == model.model)
            .or(catalog.first().filter(|_| model.model == "auto"));
        Some(listed.cloned().unwrap_or_else(|| ModelInfo::new(&model.model)))
    }

    /// The level at which `model` is asked to reason, if a turn asks for `wanted` or for nothing.
    pub fn thinking(&self, model: &ModelRef, wanted: Option<ThinkingLevel>) -> ThinkingLevel {
        self.model_info(model)
            .map(|info| levels::thinking(&self.config, model, &info, wanted))
            .unwrap_or_default()
    }

    /// The runtime that takes the turns of `model`, with its name.
    pub(crate) fn runtime(&self, model: &ModelRef) -> Option<(&String, &Arc<dyn Runtime>)> {
        let chosen =
            self.config.models.get(model).and_then(|settings| settings.agent_runtime.as_ref());
        self.runtimes.get_key_value(chosen.map_or(&model.provider, |choice| &choice.id))
    }

    /// Runs `turn` until the model has answered, the turn has failed, or `cancellation` fires.
    ///
    /// Dropping the future is as safe as a crash: another call continues from the transcript.
    pub async fn run(
        &self,
        turn: &Turn,
        host: &dyn Host,
        cancellation: &CancellationToken,
    ) -> Result<TurnOutcome, HostError> {
        turn::run(self, turn, host, cancellation).await
    }

    /// The work of telling the context engine that a run's `reply` is stored, if there is an engine.
    pub fn accepted(
        &self,
        session: &SessionKey,
        run: &RunKey,
        input: &str,
        reply: &str,
    ) -> Option<impl Future<Output = ()> + Send + use<>> {
        self.engine.commit(session, run, input, reply)
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("providers", &self.providers.keys()).finish_non_exhaustive()
    }
}
