//! Following edits to the config file.

mod watch;

use std::time::Duration;

use cheliped::config::{Config, Environment, Outline};
use cheliped::wire::{AgentsListParams, SystemEventParams};

use self::watch::Watch;
use crate::host::Host;

const POLL: Duration = Duration::from_millis(500);
/// The sections that a reload cannot apply, since the listener and the store stay as they are.
const FIXED: [&str; 3] = ["gateway.", "store.", "hooks."];
/// The one part of those that belongs to the agents.
const AGENT_HOOKS: &str = "hooks.internal";
const MAX_NAMED: usize = 20;

/// Reloads the gateway of `host` after each good edit of the configuration that `running` outlines.
pub(crate) async fn follow(
    host: &mut Host,
    mut running: Outline,
    environment: &Environment,
) -> std::convert::Infallible {
    let mut watch = Watch::new(&running.files);
    let mut fault = None;
    loop {
        tokio::time::sleep(POLL).await;
        if !watch.has_changed(&running.files).await {
            continue;
        }
        let outcome = match load(&running, &mut watch, environment.clone()).await {
            Ok(config) => apply(host, &running, config).await,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(outline) => {
                running = outline;
                fault = None;
            }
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

/// Loads the configuration, and watches each file that the load tried: the next edit will be in one.
async fn load(
    running: &Outline,
    watch: &mut Watch,
    environment: Environment,
) -> anyhow::Result<Config> {
    let file = running.files.first().cloned();
    let load = move || Config::load(file.as_deref(), &environment);
    let loaded = tokio::task::spawn_blocking(load).await?;
    watch.files.clone_from(match &loaded {
        Ok(config) => &config.outline.files,
        Err(error) => &error.tried,
    });
    Ok(loaded?)
}

async fn apply(host: &mut Host, running: &Outline, config: Config) -> anyhow::Result<Outline> {
    let outline = config.outline.clone();
    let is_fixed = |key: &String| {
        FIXED.iter().any(|section| key.starts_with(section)) && !key.starts_with(AGENT_HOOKS)
    };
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
