//! `agents.defaults.cliBackends`: coding agents that run as child processes.

use std::collections::BTreeMap;

use cheliped_gateway::GatewayBuilder;
#[cfg(feature = "runtimes")]
use cheliped_runtimes::{CliBackend, CliConfig};
use cheliped_worker::Worker;
use serde::Deserialize;

use crate::environment::Environment;

#[derive(Debug, Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Backends {
    #[cfg(feature = "runtimes")]
    pub(crate) cli_backends: BTreeMap<String, CliConfig>,
}

#[cfg(feature = "runtimes")]
impl Backends {
    pub(crate) fn contains(&self, name: &str) -> bool {
        self.cli_backends.contains_key(name)
    }

    pub(crate) fn pass_basics(&mut self, environment: &Environment) {
        for backend in self.cli_backends.values_mut() {
            environment.pass_basics(&mut backend.env);
        }
    }

    pub(crate) fn add_to(self, builder: GatewayBuilder) -> GatewayBuilder {
        self.cli_backends.into_iter().fold(builder, |builder, (name, config)| {
            builder.runtime(&name, CliBackend::new(config))
        })
    }

    pub(crate) fn add_to_worker(self, worker: &mut Worker) {
        for (name, config) in self.cli_backends {
            worker.add_runtime(&name, CliBackend::new(config));
        }
    }
}

#[cfg(not(feature = "runtimes"))]
impl Backends {
    pub(crate) fn contains(&self, _: &str) -> bool {
        false
    }

    pub(crate) fn pass_basics(&mut self, _: &Environment) {}

    pub(crate) fn add_to(self, builder: GatewayBuilder) -> GatewayBuilder {
        builder
    }

    pub(crate) fn add_to_worker(self, _: &mut Worker) {}
}
