//! `cheliped worker`.

use std::num::NonZeroUsize;

use anyhow::Context;
use cheliped::config::Config;
use cheliped::remote::{HttpDispatcher, RemoteWorker};
use cheliped::worker::CancellationToken;

use crate::host;
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Worker {
    /// How many turns to run at once
    #[arg(long, default_value = "16", value_name = "COUNT")]
    concurrency: NonZeroUsize,
}

impl Worker {
    pub(crate) async fn run(self, config: Config) -> anyhow::Result<()> {
        let variable = |name: &str, what: &str| {
            let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            value.with_context(|| format!("set {name} to {what}"))
        };
        let url =
            variable("DISPATCHER_URL", "the gateway's address, such as http://127.0.0.1:18789")?;
        let token = variable("WORKER_TOKEN", "the gateway's workers.token")?;
        let dispatcher = HttpDispatcher::new(&url).context("DISPATCHER_URL")?;

        let folder = config.state_dir.clone();
        let in_use = || format!("{} is in use by another gateway or worker", folder.display());
        let _lock = host::take_folder(&folder).await?.with_context(in_use)?;
        // The name lasts as long as the workspaces beside it.
        let name_file = folder.join("worker.name");
        let name = match tokio::fs::read_to_string(&name_file).await {
            Ok(name) if !name.trim().is_empty() => name.trim().to_owned(),
            _ => uuid::Uuid::new_v4().to_string(),
        };
        tokio::fs::write(&name_file, &name)
            .await
            .with_context(|| format!("cannot write {}", name_file.display()))?;

        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        #[cfg_attr(not(feature = "otlp"), expect(unused_mut))]
        let mut parts = config.into_worker();
        #[cfg(feature = "otlp")]
        parts.set_propagator(cheliped::otel::OpenTelemetry);
        let worker = RemoteWorker::new(parts, name, token.trim());
        let worker = worker.workspaces(folder.join("workspaces")).concurrency(self.concurrency);
        let stop = CancellationToken::new();
        let mut signals = Signals::listen()?;
        let stop_on_signals = async {
            signals.next().await;
            tracing::info!(
                "letting running turns finish; signal again to leave them to other workers"
            );
            stop.cancel();
            signals.next().await;
        };
        tokio::select! {
            result = worker.run(dispatcher, &stop) => Ok(result?),
            () = stop_on_signals => Ok(()),
        }
    }
}
