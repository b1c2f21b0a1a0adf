use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cheliped_protocol::{ModelRef, RunKey, TurnOutcome, TurnSpec, record};
use cheliped_sessions::{Log, SessionKey};
use tokio_util::sync::CancellationToken;

use crate::toolbox::Toolbox;
use crate::{DynTool, Host, HostError, Model, ModelInfo, WorkerConfig, turn};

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
    }
}

/// The models and tools that turns are run with.
#[derive(Default)]
pub struct Worker {
    pub(crate) config: WorkerConfig,
    pub(crate) providers: BTreeMap<String, Arc<dyn Model>>,
    pub(crate) tools: Toolbox,
}

impl Worker {
    /// Replaces the bounds on turns.
    pub fn configure(&mut self, config: WorkerConfig) {
        self.config = config;
    }

    /// Serves the models `<provider>/...` with `model`, in place of any earlier one.
    pub fn add_model(&mut self, provider: &str, model: impl Model) {
        self.providers.insert(provider.trim().to_lowercase(), Arc::new(model));
    }

    /// Offers `tool` to models, in place of any earlier one of its name.
    pub fn add_tool(&mut self, tool: impl DynTool) {
        self.tools.add(Box::new(tool));
    }

    /// The names of the providers.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().map(String::as_str)
    }

    /// The models that the providers list, each with its provider's name.
    pub fn catalog(&self) -> impl Iterator<Item = (&str, &ModelInfo)> {
        let providers = self.providers.iter();
        providers.flat_map(|(name, model)| model.catalog().iter().map(|info| (name.as_str(), info)))
    }

    /// What is known about `model`; `None` if there is no such provider.
    pub fn model_info(&self, model: &ModelRef) -> Option<ModelInfo> {
        let catalog = self.providers.get(&model.provider)?.catalog();
        let listed = catalog.iter().find(|info| info.id == model.model);
        Some(listed.cloned().unwrap_or_else(|| ModelInfo::new(&model.model)))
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
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("providers", &self.providers.keys()).finish_non_exhaustive()
    }
}
