//! Config files in OpenClaw's format: JSON5, with `$include`, `${VAR}` and secret references.
//!
//! This is the only part of Cheliped that reads the environment. It blocks, briefly, on files.
//!
//! ```no_run
//! use cheliped::config::{Config, Environment};
//!
//! # async fn start() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::load(None, &Environment::from_process())?;
//! let store = config.open_store().await?;
//! let gateway = store.builder(config).start().await?;
//! # Ok(())
//! # }
//! ```

mod channels;
mod cluster;
mod environment;
mod error;
mod examine;
mod file;
mod include;
mod keys;
mod load;
#[cfg(feature = "local-model")]
mod local;
mod mistakes;
mod model_settings;
mod models;
#[cfg(feature = "import")]
pub(crate) mod moving;
mod outline;
mod path;
mod plugins;
mod provider;
mod reader;
mod references;
mod restrictions;
mod setup;
mod source;
mod spelling;
mod store;
pub(crate) mod token;
mod tools;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_channels::JobWebhooks;
use cheliped_delivery::Account;
use cheliped_gateway::{Gateway, GatewayBuilder, GatewayConfig, ServerConfig, Store};
use cheliped_postgres::PostgresOptions;
use cheliped_providers::Provider;
use cheliped_runtimes::{CliBackend, CliConfig};

pub use self::environment::Environment;
pub use self::error::ConfigError;
pub use self::examine::{Finding, Status};
pub use self::outline::Outline;
pub use self::store::{ChosenStore, OpenStoreError};
use self::tools::Tools;

/// A configuration that has been read and checked.
#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    /// The folder for the store, the generated token and the default workspace.
    pub state_dir: PathBuf,
    /// Where to listen.
    pub address: SocketAddr,
    /// Who may connect. Its token is empty if none is configured: see [`ensure_token`](Self::ensure_token).
    pub server: ServerConfig,
    /// The database to use in place of the SQLite file: see [`open_store`](Self::open_store).
    pub postgres: Option<PostgresOptions>,
    /// How the gateway behaves.
    pub gateway: GatewayConfig,
    /// One line for each setting that has no effect.
    pub warnings: Vec<String>,
    /// For telling when and how it changes.
    pub outline: Outline,
    providers: Vec<(String, Provider)>,
    #[cfg(feature = "local-model")]
    local: local::LocalModels,
    cli_backends: BTreeMap<String, CliConfig>,
    tools: Tools,
    accounts: Vec<Account>,
}

impl Config {
    /// The SQLite file in the state folder.
    pub fn store_path(&self) -> PathBuf {
        self.state_dir.join("state.db")
    }

    /// Creates the state folder, for its owner alone. Unless a token is configured, takes the one
    /// in the folder's file `token`, which is generated on first use.
    pub fn ensure_token(&mut self) -> std::io::Result<()> {
        token::create_private_dir(&self.state_dir)?;
        if self.server.token.expose().is_empty() {
            self.server.token = token::read_or_generate(&self.state_dir.join("token"))?;
        }
        Ok(())
    }

    /// What a remote worker brings of its own: the tools for files, the shell and the web, the CLI
    /// backends, and the folders with skills.
    pub fn into_worker(self) -> cheliped_worker::Worker {
        let mut worker = cheliped_worker::Worker::default();
        worker.configure(self.gateway.worker);
        let (files, shell, fetch) = self.tools.local();
        worker.add_plugin(files);
        worker.add_plugin(shell);
        worker.add_plugin(fetch);
        self.cli_backends
            .into_iter()
            .for_each(|(name, config)| worker.add_runtime(&name, CliBackend::new(config)));
        worker
    }

    /// A builder with the configured agents, models, tools and channels, on `store`.
    pub fn into_builder(self, store: impl Store) -> GatewayBuilder {
        let store: Arc<dyn Store> = Arc::new(store);
        let builder = Gateway::builder().job_webhooks(JobWebhooks::new(&self.gateway.cron));
        let has_workers = self.gateway.workers.is_some();
        let (files, shell, fetch) = self.tools.local();
        let builder =
            if has_workers { builder } else { builder.plugin(files).plugin(shell).plugin(fetch) };
        let builder = self.tools.add_to(builder.config(self.gateway), &store).shared_store(store);
        let builder =
            self.accounts.into_iter().fold(builder, |builder, account| builder.channel(account));
        #[cfg(feature = "local-model")]
        let builder = self.local.add_to(builder);
        let backends = self.cli_backends.into_iter();
        let builder = backends.fold(builder, |builder, (name, config)| {
            builder.runtime(&name, CliBackend::new(config))
        });
        self.providers
            .into_iter()
            .fold(builder, |builder, (name, provider)| builder.model(&name, provider))
    }
}
