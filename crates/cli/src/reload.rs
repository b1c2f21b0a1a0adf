//! Following edits to the config file.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cheliped::config::{Config, Environment, Outline};
use cheliped::wire::{AgentsListParams, SystemEventParams};

use crate::host::Host;

const POLL: Duration = Duration::from_millis(500);
/// The listener and the store stay as they are.
const FIXED: [&str; 2] = ["gateway.", "store."];
const MAX_NAMED: usize = 20;

async fn stamps(files: &[PathBuf]) -> Vec<Option<(SystemTime, u64)>> {
    let mut stamps = Vec::new();
    for file in files {
        let about = tokio::fs::metadata(file).await.ok();
        stamps.push(about.and_then(|about| Some((about.modified().ok()?, about.len()))));
    }
    stamps
}

/// Replaces the gateway of `host` after each good edit of the configuration that `running` outlines.
pub(crate) async fn follow(host: &mut Host, mut running: Outline) -> std::convert::Infallible {
    // What changed while the gateway was starting is found by the first look.
    let (mut applied, mut seen) = (Vec::new(), Vec::new());
    let mut fault = None;
    loop {
        tokio::time::sleep(POLL).await;
        let before = std::mem::replace(&mut seen, stamps(&running.files).await);
        // An editor may be in the middle of saving: it may have emptied a file, or moved it away.
        let is_emptied = seen.iter().flatten().any(|(_, length)| *length == 0);
        if seen != before || seen == applied || is_emptied || seen.first() == Some(&None) {
            continue;
        }
        let outcome = match load(&running).await {
            Ok(config) => {
                applied.clone_from(&seen);
                apply(host, &running, config).await
            }
            // Loaded again at each look: the fix may be in a file that only the bad edit includes.
            Err(error) => Err(error),
        };
        match outcome {
            Ok(outline) => (running, fault) = (outline, None),
            Err(error) => {
                let error = format!("{error:#}");
                if fault.as_ref() != Some(&error) {
                    tracing::error!("the last good configuration stays in force: {error}");
                }
                fault = Some(error);
            }
        }
    }
}

async fn load(running: &Outline) -> anyhow::Result<Config> {
    let file = running.files.first().cloned();
    let load = move || Config::load(file.as_deref(), &Environment::from_process());
    Ok(tokio::task::spawn_blocking(load).await??)
}

async fn apply(host: &mut Host, running: &Outline, config: Config) -> anyhow::Result<Outline> {
    let outline = config.outline.clone();
    let is_fixed = |key: &String| FIXED.iter().any(|section| key.starts_with(section));
    let (fixed, changed): (Vec<_>, Vec<_>) =
        running.differences(&outline).into_iter().partition(is_fixed);
    if !fixed.is_empty() {
        tracing::warn!("{} will change at the next start", fixed.join(", "));
    }
    if changed.is_empty() {
        return Ok(outline);
    }
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    host.reload(config).await?;

    let more = if changed.len() > MAX_NAMED { ", and more" } else { "" };
    let named = changed.into_iter().take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    let notice = format!("The configuration has changed: {named}{more}.");
    tracing::info!("{notice}");
    for agent in host.gateway.call(AgentsListParams::new()).await?.agents {
        let event = SystemEventParams::new(&notice).session_key(format!("agent:{}:main", agent.id));
        if let Err(error) = host.gateway.call(event).await {
            tracing::warn!(agent = agent.id, %error, "the agent is not told of the change");
        }
    }
    Ok(outline)
}
