//! Sections whose adapter is not in this build.

use serde_json::Value;

use crate::error::Mistake;
use crate::keys::is_switched_off;
use crate::path::KeyPath;
use crate::registry::AdapterRegistry;

/// The features that are off, each with a section that needs it.
const MISSING: &[(&str, &str)] = &[
    #[cfg(not(feature = "cron"))]
    ("cron", "cron"),
    #[cfg(not(feature = "mcp"))]
    ("mcp", "mcp.servers"),
    #[cfg(not(feature = "runtimes"))]
    ("runtimes", "agents.defaults.cliBackends"),
    #[cfg(not(feature = "shell"))]
    ("shell", "agents.defaults.sandbox"),
    #[cfg(not(feature = "shell"))]
    ("shell", "tools.exec"),
    #[cfg(not(feature = "tools"))]
    ("tools", "tools.web.fetch"),
];

/// The channels that have a feature of the same name.
const CHANNELS: [&str; 6] = ["telegram", "slack", "discord", "matrix", "email", "webhook"];

/// Takes the sections that this build cannot honour out of `tree`, and returns a mistake for each
/// one that asks for something.
pub(crate) fn remove_unbuilt(tree: &mut Value, adapters: &AdapterRegistry) -> Vec<Mistake> {
    let channels = (CHANNELS.into_iter().filter(|id| !adapters.has_channel(id)))
        .map(|id| (id, KeyPath::from(["channels", id])));
    let others = MISSING.iter().map(|&(feature, section)| (feature, KeyPath::dotted(section)));
    let mut mistakes = Vec::new();
    for (feature, path) in channels.chain(others) {
        let Some(section) = path.remove(tree) else { continue };
        // A tool's switch also binds remote workers, which may well have the tool.
        let is_off = is_switched_off(&section) && !path.starts_with(&["tools"].into());
        let is_empty = section.is_null() || section.as_object().is_some_and(|it| it.is_empty());
        if !is_off && !is_empty {
            mistakes.push(Mistake::not_built(path, feature));
        }
    }
    mistakes
}
