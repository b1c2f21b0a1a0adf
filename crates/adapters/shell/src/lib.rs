//! The tools `exec` and `process`: shell commands under a policy, in a sandbox.
//!
//! A command can read the system's programs, write to the workspace and reach public hosts, and
//! none of its processes outlives it. Where the machine cannot enforce that, each command needs a
//! person's approval. A [`Launcher`] adds namespaces to the sandbox.
//!
//! ```
//! use cheliped_shell::{Mode, Shell, ShellConfig};
//! use cheliped_worker::Worker;
//!
//! let mut config = ShellConfig::default();
//! config.mode = Some(Mode::Ask);
//! config.allowlist = vec!["git status".into(), "ls".into()];
//! config.private = vec!["state.db".into()];
//!
//! let mut worker = Worker::default();
//! worker.add_plugin(Shell::new(config));
//! ```

#![cfg(unix)]

mod access;
mod config;
mod exec;
mod network;
mod policy;
mod process;
mod run;
mod sandbox;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use cheliped_http::Guard;
use cheliped_plugin::{BoxError, DynTool, Plugin, Registry, Service};
use cheliped_sessions::{AgentId, SessionKey};

pub use crate::config::{Ask, Egress, Limits, Mode, SandboxConfig, Security, ShellConfig};
use crate::exec::Exec;
use crate::process::Process;
use crate::run::Runner;
pub use crate::sandbox::Launcher;
use crate::sandbox::Sockets;

/// The plugin that adds the tools `exec` and `process`.
///
/// A shell that [succeeds](Service::succeed) another shares its background commands, each of which
/// keeps the settings that it started with. Commands are killed when the last shell that shares
/// them is stopped, or is dropped together with its tools.
#[derive(Debug)]
pub struct Shell {
    config: Arc<ShellConfig>,
    agents: BTreeMap<String, Arc<ShellConfig>>,
    runner: Arc<Runner>,
}

impl Shell {
    /// The plugin's name. A [`ShellConfig`] under this name in a turn's
    /// [`plugin_limits`](cheliped_plugin::ToolContext::plugin_limits) holds besides the shell's own.
    pub const NAME: &str = "shell";

    /// Creates a shell that follows `config`. It does nothing until the first command.
    pub fn new(config: ShellConfig) -> Self {
        Self { runner: Runner::new(&config).into(), config: config.into(), agents: BTreeMap::new() }
    }

    /// Has the commands of `agent` follow `config` instead. The upstream proxy stays the shell's.
    #[must_use]
    pub fn with_agent(mut self, agent: &AgentId, config: ShellConfig) -> Self {
        self.agents.insert(agent.as_str().into(), config.into());
        self
    }

    /// The name in `plugin_limits` that replaces [`NAME`](Self::NAME) for the turns of `agent`.
    pub fn name_for(agent: &str) -> String {
        format!("{}:{agent}", Self::NAME)
    }

    /// Checks that this machine can confine commands.
    ///
    /// # Errors
    ///
    /// Says what the kernel lacks or forbids.
    pub async fn try_sandbox() -> std::io::Result<()> {
        sandbox::probe(Sockets::None).await
    }

    /// Checks that this machine can keep commands from private addresses without a [`Launcher`], by
    /// Landlock's rules for TCP ports.
    ///
    /// # Errors
    ///
    /// Says what the kernel lacks or forbids.
    pub async fn try_port_rules() -> std::io::Result<()> {
        sandbox::probe(Sockets::TcpPort(0)).await
    }

    /// The tool `exec`, for use without a worker. Heed its review: a call enforces refusals, but
    /// takes approval as given.
    pub fn exec(&self) -> impl DynTool + use<> {
        Exec::new(self.config.clone(), self.agents.clone(), self.runner.clone())
    }

    /// The tool `process`, for use without a worker.
    pub fn process(&self) -> impl DynTool + use<> {
        Process(self.runner.clone())
    }
}

impl Plugin for Shell {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.tool(self.exec()).tool(self.process()).service(self);
        Ok(())
    }
}

#[async_trait]
impl Service for Shell {
    fn succeed(&self, predecessor: &dyn Any) {
        if let Some(predecessor) = predecessor.downcast_ref::<Self>() {
            self.runner.succeed(&predecessor.runner);
        }
    }

    async fn erase(&self, session: &SessionKey) -> Result<(), BoxError> {
        self.runner.pool().background.erase(session).await;
        Ok(())
    }

    async fn stop(&self) -> Result<(), BoxError> {
        self.runner.stop().await;
        Ok(())
    }
}
