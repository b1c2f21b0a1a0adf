//! The models `local/...`, which run in this process.

use std::path::{Path, PathBuf};

use cheliped_gateway::{GatewayBuilder, GatewayConfig};
use cheliped_local_model::{Hub, LocalModel, Progress};
use cheliped_types::ModelRef;

use crate::models::{chosen, delegated};
use crate::provider_type::ConfiguredProvider;
use crate::{Config, Environment};

const PROVIDER: &str = "local";
const TRIAL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[derive(Debug)]
pub(crate) struct LocalModels {
    hub: Hub,
    /// Each id, with its folder unless it is a name on the hub.
    models: Vec<(String, Option<PathBuf>)>,
    /// True if `models.providers.local` exists, which then keeps the name.
    is_shadowed: bool,
}

impl LocalModels {
    /// Returns the local models that `config` names. Relative paths start at `folder`.
    pub(crate) fn named_in(
        config: &GatewayConfig,
        providers: &[ConfiguredProvider],
        folder: &Path,
        hub: Hub,
        environment: &Environment,
    ) -> Self {
        let locate = |model: &ModelRef| {
            let path = Path::new(&model.model);
            let is_folder = path.is_absolute() || model.model.starts_with(['.', '~']);
            (model.model.clone(), is_folder.then(|| environment.resolve(folder, path)))
        };
        let named = chosen(&config.agents)
            .chain(delegated(&config.agents))
            .chain(config.worker.models.keys());
        Self {
            hub,
            models: named.filter(|model| model.provider == PROVIDER).map(locate).collect(),
            is_shadowed: providers.iter().any(|provider| provider.is_named(PROVIDER)),
        }
    }

    pub(crate) fn add_to(self, builder: GatewayBuilder) -> GatewayBuilder {
        if self.is_shadowed || self.models.is_empty() {
            return builder;
        }
        let add = |model: LocalModel, (id, folder): (String, _)| match folder {
            Some(folder) => model.folder(&id, folder),
            None => model.pretrained(&id),
        };
        builder.model(PROVIDER, self.models.into_iter().fold(LocalModel::new(self.hub), add))
    }
}

impl Config {
    /// If neither a model nor a provider is configured, makes a very small local model the default,
    /// and returns it. That model needs no key, and is only good for trying things out.
    pub fn use_trial_model(&mut self) -> Option<ModelRef> {
        if !self.providers.is_empty() || chosen(&self.gateway.agents).next().is_some() {
            return None;
        }
        self.local.models.push((TRIAL_MODEL.into(), None));
        let model = ModelRef::new(PROVIDER, TRIAL_MODEL);
        Some(self.gateway.agents.defaults.model.primary.insert(model).clone())
    }

    /// Calls `report` while a local model downloads, as [`Hub::on_progress`] does.
    pub fn on_download(&mut self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) {
        self.local.hub = self.local.hub.clone().on_progress(report);
    }
}

pub(crate) fn hub(state_dir: &Path, token: Option<&str>, environment: &Environment) -> Hub {
    let shared = environment.path("HF_HOME").map(|home| home.join("cheliped"));
    let mut hub = Hub::new(shared.unwrap_or_else(|| state_dir.join("models")));
    hub = environment.get("HF_ENDPOINT").into_iter().fold(hub, Hub::endpoint);
    hub = token.into_iter().fold(hub, Hub::token);
    let either = |name| environment.get(name).or_else(|| environment.get(&name.to_lowercase()));
    match either("HTTPS_PROXY") {
        Some(proxy) => hub.proxy(proxy, either("NO_PROXY").unwrap_or_default()),
        None => hub,
    }
}
