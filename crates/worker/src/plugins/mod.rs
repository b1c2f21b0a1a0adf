//! Plugins: Rust values that add tools, models, hooks and services.

mod chain;
mod hooks;

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;
use futures::FutureExt;

pub use self::chain::HookChain;
pub use self::hooks::{Hooks, TurnStart, Verdict};
use crate::{DynTool, Model, Runtime, ToolSource, Worker};

const SERVICE_PATIENCE: Duration = Duration::from_secs(30);

/// Adds anything to a gateway, in one value.
pub trait Plugin {
    /// Its name in the log, and in the tool policy, where it stands for all of its tools. The
    /// default is the name of its type.
    fn name(&self) -> &str {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or(path)
    }

    /// Adds its parts. If this fails, that is logged and none of them is added.
    fn register(self, registry: &mut Registry) -> Result<(), BoxError>;
}

/// Something that runs for as long as the gateway does.
///
/// Services start in order before the first turn, and stop once, in reverse. One that fails, panics
/// or takes 30 seconds is named in the log and skipped.
#[async_trait]
pub trait Service: Any + Send + Sync {
    /// Takes over whatever of `predecessor` should outlive a reload, such as a connection whose
    /// settings have not changed.
    ///
    /// Before [`start`](Self::start), this is called with each service of the configuration that
    /// is being replaced, so downcast it to `Self`. The predecessor is stopped once its last turn
    /// has ended, and must then leave alone what has been taken over. By default nothing is.
    fn succeed(&self, _predecessor: &dyn Any) {}

    /// Starts the service, and returns.
    async fn start(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Ends its work for `session`, which is being erased, and forgets what it holds of it.
    async fn erase(&self, _session: &SessionKey) -> Result<(), BoxError> {
        Ok(())
    }

    /// Stops it. Not called if the gateway is dropped without a shutdown.
    async fn stop(&self) -> Result<(), BoxError>;
}

type Part = Box<dyn FnOnce(&mut Worker, &str)>;

/// What a [`Plugin`] adds its parts to.
pub struct Registry {
    parts: Vec<Part>,
}

impl Registry {
    fn add(&mut self, part: impl FnOnce(&mut Worker, &str) + 'static) -> &mut Self {
        self.parts.push(Box::new(part));
        self
    }

    /// Offers `tool` to models.
    pub fn tool(&mut self, tool: impl DynTool) -> &mut Self {
        self.add(|worker, plugin| worker.tools.add(Arc::new(tool), plugin))
    }

    /// Offers the tools of `source` as `<name>__<tool>`.
    pub fn tool_source(&mut self, name: &str, source: impl ToolSource) -> &mut Self {
        let name = name.to_owned();
        self.add(move |worker, _| worker.tools.add_source(&name, Arc::new(source)))
    }

    /// Serves the models `<provider>/...` with `model`.
    pub fn model(&mut self, provider: &str, model: impl Model) -> &mut Self {
        let provider = provider.to_owned();
        self.add(move |worker, _| worker.add_model(&provider, model))
    }

    /// Hands the turns of the models `<name>/...` to `runtime`.
    pub fn runtime(&mut self, name: &str, runtime: impl Runtime) -> &mut Self {
        let name = name.to_owned();
        self.add(move |worker, _| worker.add_runtime(&name, runtime))
    }

    /// Runs `hooks` after those that were added before.
    pub fn hooks(&mut self, hooks: impl Hooks) -> &mut Self {
        self.add(|worker, plugin| worker.hooks.add(plugin, Arc::new(hooks)))
    }

    /// Starts and stops `service` with the gateway.
    pub fn service(&mut self, service: impl Service) -> &mut Self {
        self.add(|worker, plugin| worker.services.push((plugin.into(), Box::new(service))))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("parts", &self.parts.len()).finish()
    }
}

impl Worker {
    /// Adds the parts of `plugin`.
    pub fn add_plugin(&mut self, plugin: impl Plugin) {
        let (name, mut registry) = (plugin.name().to_owned(), Registry { parts: Vec::new() });
        let registered =
            std::panic::catch_unwind(AssertUnwindSafe(|| plugin.register(&mut registry)));
        match registered.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(()) => registry.parts.into_iter().for_each(|part| part(self, &name)),
            Err(error) => tracing::error!(plugin = name, %error, "a plugin is left out"),
        }
    }

    /// Lets the plugins' services [take over](Service::succeed) from those of `predecessor`. Call it
    /// before [`start`](Self::start).
    pub fn succeed(&self, predecessor: &Self) {
        for (_, service) in &self.services {
            for (_, earlier) in &predecessor.services {
                service.succeed(earlier.as_ref());
            }
        }
    }

    /// Starts the plugins' services.
    pub async fn start(&self) {
        for (plugin, service) in &self.services {
            guarded(plugin, "start", SERVICE_PATIENCE, service.start()).await;
        }
    }

    /// Has the plugins' services [erase](Service::erase) `session`.
    pub async fn erase(&self, session: &SessionKey) {
        for (plugin, service) in &self.services {
            guarded(plugin, "erase", SERVICE_PATIENCE, service.erase(session)).await;
        }
    }

    /// Stops the plugins' services, the first time that it is called.
    pub async fn stop(&self) {
        let stop = || async {
            for (plugin, service) in self.services.iter().rev() {
                guarded(plugin, "stop", SERVICE_PATIENCE, service.stop()).await;
            }
        };
        self.stopped.get_or_init(stop).await;
    }
}

/// What `work` returns, unless it fails, panics or outlasts `patience`, which is logged.
async fn guarded<T>(
    plugin: &str,
    step: &str,
    patience: Duration,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Option<T> {
    let error = match tokio::time::timeout(patience, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(Ok(value))) => return Some(value),
        Ok(Ok(Err(error))) => error,
        Ok(Err(_)) => "it panicked".into(),
        Err(_) => format!("it did not return within {patience:?}").into(),
    };
    tracing::error!(plugin, step, %error, "a plugin failed");
    None
}
