//! A gateway in this process.

use std::fs::{File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use cheliped::config::{ChosenStore, Config};
use cheliped::{Gateway, GatewayBuilder};
use tokio::net::TcpListener;

use crate::signals::Signals;

const DRAIN: Duration = Duration::from_mins(5);

pub(crate) type Extend = Box<dyn Fn(GatewayBuilder) -> GatewayBuilder>;

pub(crate) struct Host {
    pub(crate) gateway: Gateway,
    extend: Extend,
    store: ChosenStore,
    address_file: PathBuf,
    _folder_lock: File,
}

/// Where the gateway that holds the state folder says that it listens.
pub(crate) fn address_file(state_dir: &Path) -> PathBuf {
    state_dir.join("gateway.address")
}

/// The lock on the state folder, unless another gateway has it.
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

impl Host {
    pub(crate) async fn start(
        config: Config,
        folder_lock: File,
        extend: Extend,
    ) -> anyhow::Result<Self> {
        let store = config.open_store().await?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let (wanted, server, address_file) =
            (config.address, config.server.clone(), address_file(&config.state_dir));
        let builder = extend(store.builder(config));
        // Whoever waits for the port must not take a gateway that is about to refuse for a live one.
        builder.check().await?;
        // Before any run is resumed, so that a port in use costs none of them an attempt.
        let listener = TcpListener::bind(wanted)
            .await
            .with_context(|| format!("cannot listen on {wanted}"))?;
        let mut address = listener.local_addr()?;
        tracing::info!("listening on ws://{address}");
        if address.ip().is_unspecified() {
            address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port());
        }
        tokio::fs::write(&address_file, address.to_string())
            .await
            .with_context(|| format!("cannot write {}", address_file.display()))?;

        let gateway = builder.start().await?;
        let serving = gateway.clone();
        tokio::spawn(async move { serving.serve(listener, server).await });
        Ok(Self { gateway, extend, store, address_file, _folder_lock: folder_lock })
    }

    pub(crate) async fn reload(&mut self, config: Config) -> anyhow::Result<()> {
        self.gateway = self.gateway.reload((self.extend)(self.store.builder(config))).await?;
        Ok(())
    }

    /// Stops at once. Runs that have not ended continue at the next start.
    pub(crate) async fn stop(self) {
        self.gateway.shutdown(Duration::ZERO).await;
        let _ = tokio::fs::remove_file(&self.address_file).await;
        self.store.close().await;
    }
}

/// `cheliped gateway`.
pub(crate) async fn run(
    mut config: Config,
    port: Option<u16>,
    extend: Extend,
) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    config.address.set_port(port.unwrap_or(config.address.port()));
    let in_use = || format!("{} is in use by another gateway", config.state_dir.display());
    let lock = take_folder(&config.state_dir).await?.with_context(in_use)?;
    let outline = config.outline.clone();
    let mut host = Host::start(config, lock, extend).await?;

    tokio::select! {
        () = signals.next() => {}
        never = crate::reload::follow(&mut host, outline) => match never {},
    }
    tracing::info!(
        "letting running turns finish; signal again to stop now and continue them at the next start"
    );
    tokio::select! {
        () = host.gateway.shutdown(DRAIN) => {}
        () = signals.next() => {}
    }
    host.stop().await;
    Ok(())
}
