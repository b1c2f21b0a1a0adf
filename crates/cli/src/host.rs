//! A gateway in this process.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use cheliped::config::{ChosenStore, Config};
use cheliped::{Gateway, GatewayBuilder};

use crate::listeners::Listeners;

pub(crate) type Extend = Box<dyn Fn(GatewayBuilder) -> GatewayBuilder>;

pub(crate) struct Host {
    pub(crate) gateway: Gateway,
    extend: Extend,
    store: ChosenStore,
    address_file: PathBuf,
    _folder_lock: File,
}

/// Returns the file in which the gateway that holds the state folder writes its address.
pub(crate) fn address_file(state_dir: &Path) -> PathBuf {
    state_dir.join("gateway.address")
}

/// Takes the lock on the state folder, unless another gateway has it.
pub(crate) async fn take_folder(state_dir: &Path) -> anyhow::Result<Option<File>> {
    let path = state_dir.join("gateway.lock");
    let cannot = || format!("cannot lock {}", path.display());
    let lock = tokio::fs::File::create(&path).await.with_context(cannot)?.into_std().await;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
    }
}

/// Returns `config` once its new workspaces have their starter files.
async fn seeded(config: Config) -> anyhow::Result<Config> {
    let seed = move || {
        // On a full disk the gateway has to start all the same.
        if let Err(error) = config.seed_workspaces() {
            tracing::warn!(%error, "cannot write a new workspace's starter files");
        }
        config
    };
    Ok(tokio::task::spawn_blocking(seed).await?)
}

fn builder(store: &ChosenStore, config: Config) -> GatewayBuilder {
    let state_dir = config.state_dir.clone();
    crate::log_file::tail::serve(store.builder(config), &state_dir)
}

impl Host {
    pub(crate) async fn start(
        config: Config,
        folder_lock: File,
        extend: Extend,
    ) -> anyhow::Result<Self> {
        let store = config.open_store().await?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let config = seeded(config).await?;
        let (wanted, tls) = (config.address, config.tls.clone());
        let (server, endpoints) = (config.server.clone(), config.endpoints.clone());
        let address_file = address_file(&config.state_dir);
        let builder = extend(builder(&store, config));
        // Whoever waits for the port must not take a gateway that is about to refuse for a live one.
        builder.check().await?;
        // Before any run is resumed, so that a port in use costs none of them an attempt.
        let listeners = Listeners::bind(wanted, tls).await?;
        tokio::fs::write(&address_file, listeners.local_address()?.to_string())
            .await
            .with_context(|| format!("cannot write {}", address_file.display()))?;

        if endpoints.has_console() {
            tracing::info!(
                "the console is at http://{}/console; `cheliped console` prints a link that logs in",
                listeners.local_address()?
            );
        }

        let gateway = builder.start().await?;
        tokio::spawn(listeners.serve(endpoints.server(&gateway, server)));
        Ok(Self { gateway, extend, store, address_file, _folder_lock: folder_lock })
    }

    /// Puts `config` in force in the running gateway. On an error, the old configuration stays.
    pub(crate) async fn reload(&mut self, config: Config) -> anyhow::Result<()> {
        let config = seeded(config).await?;
        self.gateway = self.gateway.reload((self.extend)(builder(&self.store, config))).await?;
        Ok(())
    }

    /// Stops at once. Runs that have not ended continue at the next start.
    pub(crate) async fn stop(self) {
        self.gateway.shutdown(Duration::ZERO).await;
        let _ = tokio::fs::remove_file(&self.address_file).await;
        self.store.close().await;
    }
}
