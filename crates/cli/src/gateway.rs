//! `cheliped gateway`.

use std::time::Duration;

use anyhow::Context;
use cheliped::config::{Config, Environment};

use crate::host::{Extend, Host, take_folder};
use crate::reload;
use crate::signals::Signals;

/// How long running turns get to finish after the first signal.
const DRAIN: Duration = Duration::from_mins(5);

pub(crate) async fn run(
    mut config: Config,
    port: Option<u16>,
    extend: Extend,
    environment: &Environment,
) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    config.address.set_port(port.unwrap_or(config.address.port()));
    let in_use = || format!("{} is in use by another gateway", config.state_dir.display());
    let lock = take_folder(&config.state_dir).await?.with_context(in_use)?;
    let outline = config.outline.clone();
    let mut host = Host::start(config, lock, extend).await?;

    tokio::select! {
        () = signals.next() => {}
        never = reload::follow(&mut host, outline, environment) => match never {},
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
