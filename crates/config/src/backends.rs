//! `agents.defaults.cliBackends`: coding agents that run as child processes.

use std::collections::BTreeMap;

use cheliped_gateway::GatewayBuilder;
#[cfg(feature = "runtimes")]
use cheliped_runtimes::{CliBackend, CliConfig};
use cheliped_worker::Worker;
use serde::Deserialize;

use crate::environment::Environment;

/// The variables by which a program finds its login: in a folder, or in the desktop's keyring.
#[cfg(feature = "runtimes")]
const LOGIN_PLACES: [&str; 8] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "DBUS_SESSION_BUS_ADDRESS",
    "LOGNAME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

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
            let is_claude = backend.command.rsplit('/').next() == Some("claude");
            for name in
                LOGIN_PLACES.into_iter().chain(is_claude.then_some("CLAUDE_CODE_OAUTH_TOKEN"))
            {
                if let Some(value) = environment.get(name) {
                    backend
                        .env
                        .entry(name.into())
                        .or_insert_with(|| cheliped_types::Token::new(value));
                }
            }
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
