//! Adding plugins to a worker, and running their services.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cheliped_plugin::{Part, guarded};
use cheliped_sessions::SessionKey;

use crate::{Plugin, Registry, Worker};

const SERVICE_TIMEOUT: Duration = Duration::from_secs(30);

impl Worker {
    /// Adds the parts of `plugin`. If it fails or panics as it registers them, that is logged and
    /// none is added.
    pub fn add_plugin(&mut self, plugin: impl Plugin) {
        let name = plugin.name().to_owned();
        let mut registry = Registry::default();
        let registered =
            std::panic::catch_unwind(AssertUnwindSafe(|| plugin.register(&mut registry)));
        match registered.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(()) => registry.into_parts().into_iter().for_each(|part| self.add_part(&name, part)),
            Err(error) => tracing::error!(plugin = name, %error, "a plugin is left out"),
        }
    }

    /// Adds `part` as if the plugin with the name `plugin` had registered it.
    pub fn add_part(&mut self, plugin: &str, part: Part) {
        match part {
            Part::Tool(tool) => self.tools.add(tool, plugin),
            Part::ToolSource(source) => self.tools.add_source(source),
            Part::Model { provider, model } => self.add_key(&provider, model),
            Part::Runtime { name, runtime } => self.insert_runtime(&name, runtime),
            Part::Hooks(hooks) => self.hooks.add(plugin, hooks),
            Part::Service(service) => self.services.push((plugin.into(), service)),
        }
    }

    /// Lets the plugins' services [take over](crate::Service::succeed) from those of `predecessor`. Call it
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
            guarded(plugin, "start", SERVICE_TIMEOUT, service.start()).await;
        }
    }

    /// Has the plugins' services [erase](crate::Service::erase) `session`.
    pub async fn erase(&self, session: &SessionKey) {
        for (plugin, service) in &self.services {
            guarded(plugin, "erase", SERVICE_TIMEOUT, service.erase(session)).await;
        }
    }

    /// Stops the plugins' services, the first time that it is called.
    pub async fn stop(&self) {
        let stop = || async {
            for (plugin, service) in self.services.iter().rev() {
                guarded(plugin, "stop", SERVICE_TIMEOUT, service.stop()).await;
            }
        };
        self.stopped.get_or_init(stop).await;
    }
}
