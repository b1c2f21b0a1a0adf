//! A loaded configuration, and the gateway or worker that it describes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_delivery::Account;
use cheliped_gateway::{Gateway, GatewayBuilder, GatewayConfig, ServerConfig, Store};
use cheliped_protocol::wire::ConfigSnapshot;
use cheliped_worker::Worker;

use crate::backends::Backends;
use crate::outline::Outline;
use crate::private_files;
use crate::provider_type::ConfiguredProvider;
use crate::tools::Tools;

/// A configuration that has been read and checked. [`Config::load`] makes one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    /// The folder for the store, the generated token and the default workspace.
    pub state_dir: PathBuf,
    /// The address to listen on. Defaults to `127.0.0.1:18789`.
    pub address: SocketAddr,
    /// The certificate with which to serve HTTPS there, if any.
    pub tls: Option<crate::TlsFiles>,
    /// The server's access settings. If no token is configured, the token is empty until
    /// [`ensure_token`](Self::ensure_token) is called.
    pub server: ServerConfig,
    /// The other protocols that the server speaks.
    pub endpoints: crate::Endpoints,
    /// The database that [`open_store`](Self::open_store) opens in place of the SQLite file.
    #[cfg(feature = "postgres")]
    pub postgres: Option<cheliped_postgres::PostgresOptions>,
    /// The settings of the gateway and its agents.
    pub gateway: GatewayConfig,
    /// One line for each setting that has no effect.
    pub warnings: Vec<String>,
    /// The files and settings of this configuration, for detecting a change.
    pub outline: Outline,
    /// What `config.get` answers. Absent in an import's preview.
    pub(crate) shown: Option<ConfigSnapshot>,
    pub(crate) providers: Vec<ConfiguredProvider>,
    #[cfg(feature = "local-model")]
    pub(crate) local: crate::local::LocalModels,
    pub(crate) backends: Backends,
    pub(crate) tools: Tools,
    pub(crate) accounts: Vec<Account>,
}

impl Config {
    /// Returns the path of the SQLite file in the state folder.
    pub fn store_path(&self) -> PathBuf {
        self.state_dir.join("state.db")
    }

    /// Creates the state folder, for its owner alone. Unless a token is configured, takes the one
    /// in the folder's file `token`, which is generated on first use.
    ///
    /// # Errors
    ///
    /// Fails if the folder or the token's file cannot be created or read.
    pub fn ensure_token(&mut self) -> std::io::Result<()> {
        private_files::create_private_dir(&self.state_dir)?;
        if self.server.token.expose().is_empty() {
            self.server.token = private_files::read_or_generate(&self.state_dir.join("token"))?;
        }
        Ok(())
    }

    /// Returns what a remote worker brings of its own: the tools for files, the shell and the web,
    /// the CLI backends, and the folders with skills.
    pub fn into_worker(self) -> Worker {
        let mut worker = Worker::default();
        worker.configure(self.gateway.worker);
        self.tools.add_local_to_worker(&mut worker);
        self.backends.add_to_worker(&mut worker);
        worker
    }

    /// Returns a builder with the configured agents, models, tools and channels, on `store`.
    pub fn into_builder(self, store: impl Store) -> GatewayBuilder {
        let store: Arc<dyn Store> = Arc::new(store);
        let mut builder = Gateway::builder();
        #[cfg(feature = "cron")]
        {
            builder = builder.job_webhooks(cheliped_channels::JobWebhooks::new(&self.gateway.cron));
        }
        if let Some(shown) = self.shown {
            #[cfg(feature = "shell")]
            {
                builder = self.tools.shells.show_policy(builder, &shown);
            }
            builder = crate::shown::serve(builder, shown);
        }
        if self.gateway.workers.is_none() {
            builder = self.tools.add_local_to(builder);
        }
        builder = self.tools.add_to(builder.config(self.gateway), &store).shared_store(store);
        builder = self.accounts.into_iter().fold(builder, GatewayBuilder::channel);
        #[cfg(feature = "local-model")]
        {
            builder = self.local.add_to(builder);
        }
        builder = self.backends.add_to(builder);
        self.providers.into_iter().fold(builder, |builder, provider| provider.add_to(builder))
    }
}
