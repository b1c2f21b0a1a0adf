use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cheliped_plugin::{Part, Propagator};
use cheliped_sessions::SessionKey;
use cheliped_store::{Clock, Records};
use cheliped_types::{ModelRef, RunKey, ThinkingLevel};
use tokio::sync::OnceCell;
use tracing::Span;

use crate::cooldowns::Cooldowns;
use crate::engine::Engine;
use crate::outage::Proven;
use crate::{
    ContextEngine, DynTool, HookChain, MissingPrice, Model, ModelInfo, PromptFiles, Runtime,
    Service, Toolbox, Transcriber, Turn, WorkerConfig, levels,
};

/// The models, tools and hooks that turns are [run](Self::run) with. The default has none.
#[derive(Default)]
pub struct Worker {
    pub(crate) config: Arc<WorkerConfig>,
    /// Each provider once for each of its keys.
    pub(crate) providers: BTreeMap<String, Vec<Arc<dyn Model>>>,
    pub(crate) runtimes: BTreeMap<String, Arc<dyn Runtime>>,
    pub(crate) transcribers: Vec<Arc<dyn Transcriber>>,
    pub(crate) tools: Toolbox,
    pub(crate) engine: Engine,
    pub(crate) cooldowns: Arc<Cooldowns>,
    pub(crate) proven: Arc<Proven>,
    pub(crate) hooks: HookChain,
    propagator: Option<Arc<dyn Propagator>>,
    /// Each service with its plugin's name.
    pub(crate) services: Vec<(String, Box<dyn Service>)>,
    pub(crate) stopped: OnceCell<()>,
    /// What a gateway has sent with the job, if this worker runs one remotely.
    pub(crate) carried: Arc<PromptFiles>,
    pub(crate) known: Arc<crate::prompt::Known>,
}

impl Worker {
    /// Replaces the configuration.
    pub fn configure(&mut self, config: WorkerConfig) {
        self.config = config.into();
        // Skills may now be in other folders.
        self.known = Arc::default();
    }

    /// Keeps the cooldowns of failing keys in `records`, and which providers have answered, so that
    /// restarts and other nodes know.
    pub fn share_cooldowns(&mut self, records: Arc<dyn Records>, clock: Arc<dyn Clock>) {
        self.proven = Arc::new(Proven::new(records.clone()));
        self.cooldowns = Arc::new(Cooldowns::new(records, clock));
    }

    /// Serves the models `<provider>/...` with `model`.
    ///
    /// Add the same provider again for each further key. Sessions are spread over the keys, and
    /// move to another while theirs is failing.
    pub fn add_model(&mut self, provider: &str, model: impl Model) {
        self.add_key(provider, Arc::new(model));
    }

    pub(crate) fn add_key(&mut self, provider: &str, model: Arc<dyn Model>) {
        self.providers.entry(provider.trim().to_lowercase()).or_default().push(model);
    }

    /// Hands the turns of the models `<name>/...` to `runtime`.
    pub fn add_runtime(&mut self, name: &str, runtime: impl Runtime) {
        self.insert_runtime(name, Arc::new(runtime));
    }

    pub(crate) fn insert_runtime(&mut self, name: &str, runtime: Arc<dyn Runtime>) {
        self.runtimes.insert(name.trim().to_lowercase(), runtime);
    }

    /// Offers `tool` to models, in place of any earlier one of its name.
    pub fn add_tool(&mut self, tool: impl DynTool) {
        self.tools.add(Arc::new(tool), "");
    }

    /// Has `transcriber` listen to recordings, if those that were added before it fail.
    pub fn add_transcriber(&mut self, transcriber: impl Transcriber) {
        self.transcribers.push(Arc::new(transcriber));
    }

    /// The transcribers, in the order in which they are asked.
    pub fn transcribers(&self) -> &[Arc<dyn Transcriber>] {
        &self.transcribers
    }

    /// The configuration.
    pub fn config(&self) -> &WorkerConfig {
        &self.config
    }

    /// The tools and the tool sources.
    pub fn tools(&self) -> &Toolbox {
        &self.tools
    }

    /// The [`Model`] of each key of `provider`, in the order in which they were added.
    pub fn keys(&self, provider: &str) -> &[Arc<dyn Model>] {
        self.providers.get(provider).map(Vec::as_slice).unwrap_or_default()
    }

    /// Lists the models for images and speech that have no price.
    pub fn unpriced_media_models(&self) -> impl Iterator<Item = MissingPrice> {
        self.tools.specs().filter_map(|(spec, _)| spec.media_model()?.missing_price())
    }

    /// Reads the prompt files and skills that `turn` would find here, for a worker elsewhere.
    pub async fn prompt_files(&self, turn: &Turn) -> PromptFiles {
        PromptFiles::gather(&self.config, turn).await
    }

    /// Combines this worker with the `borrowed` parts and the `files` of one on another machine.
    ///
    /// The models, the transcribers and the configuration are those of `borrowed`, except for skills.
    /// The runtimes, the context engine and the cooldowns are this worker's. This worker's tools
    /// replace borrowed ones of their names. The borrowed hooks run last, so that their guards see
    /// the arguments that will be used. The result has no services.
    #[must_use]
    pub fn with_borrowed(&self, mut borrowed: Self, files: PromptFiles) -> Self {
        borrowed.tools.extend(&self.tools);
        let mut hooks = self.hooks.clone();
        hooks.extend(borrowed.hooks);
        let config = WorkerConfig {
            skill_dirs: self.config.skill_dirs.clone(),
            skills: self.config.skills.clone(),
            ..Arc::unwrap_or_clone(borrowed.config)
        };
        Self {
            config: config.into(),
            transcribers: borrowed.transcribers,
            providers: borrowed.providers,
            runtimes: self.runtimes.clone(),
            tools: borrowed.tools,
            engine: self.engine.clone(),
            cooldowns: self.cooldowns.clone(),
            proven: self.proven.clone(),
            hooks,
            propagator: self.propagator.clone(),
            services: Vec::new(),
            stopped: OnceCell::new(),
            carried: Arc::new(files),
            known: self.known.clone(),
        }
    }

    /// This worker with further `parts`, for the turns of one agent. A provider among them replaces
    /// all keys of its name. The result has no services.
    #[must_use]
    pub fn with_parts(&self, parts: Vec<Part>) -> Self {
        let mut worker = Self {
            config: self.config.clone(),
            providers: BTreeMap::new(),
            transcribers: self.transcribers.clone(),
            runtimes: self.runtimes.clone(),
            tools: self.tools.clone(),
            engine: self.engine.clone(),
            cooldowns: self.cooldowns.clone(),
            proven: self.proven.clone(),
            hooks: self.hooks.clone(),
            propagator: self.propagator.clone(),
            ..Self::default()
        };
        parts.into_iter().for_each(|part| worker.add_part("", part));
        for (name, keys) in &self.providers {
            worker.providers.entry(name.clone()).or_insert_with(|| keys.clone());
        }
        worker
    }

    /// Lets `propagator` join the spans of turns to the traces of their callers.
    pub fn set_propagator(&mut self, propagator: impl Propagator) {
        self.propagator = Some(Arc::new(propagator));
    }

    /// The W3C `traceparent` of the current span, if there is a propagator and a trace.
    pub fn traceparent(&self) -> Option<String> {
        self.propagator.as_ref()?.current()
    }

    /// Returns `span` as a child of `traceparent`, if there is a propagator.
    pub fn join_trace(&self, span: Span, traceparent: Option<&str>) -> Span {
        if let Some((propagator, parent)) = self.propagator.as_ref().zip(traceparent) {
            propagator.set_parent(&span, parent);
        }
        span
    }

    /// The plugins' hooks.
    pub fn hooks(&self) -> &HookChain {
        &self.hooks
    }

    /// Lets `engine` decide what models see of a conversation.
    pub fn set_context_engine(&mut self, engine: impl ContextEngine) {
        self.engine = Engine::new(Arc::new(engine));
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
        let Some(provider) = self.keys(&model.provider).first() else {
            return self.runtime(model).map(|_| ModelInfo::new(&model.model));
        };
        let first = provider.catalog().first().filter(|_| model.model == "auto");
        let known = provider.info(&model.model).or_else(|| provider.info(&first?.id));
        Some(known.unwrap_or_else(|| ModelInfo::new(&model.model)))
    }

    /// Has the provider of `model` ask its server for what [`model_info`](Self::model_info) lacks.
    pub async fn discover(&self, model: &ModelRef) {
        if let Some(provider) = self.keys(&model.provider).first() {
            provider.discover(&model.model).await;
        }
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
