//! Values that a file may write in more ways than our types take.

use serde_json::{Value, json};

use crate::path::KeyPath;

/// Where an id on a channel may be written as a number. The `channels` section sees to its own.
const IDS: [&str; 13] = [
    "accessGroups.*.members.*.*",
    "agents.defaults.heartbeat.accountId",
    "agents.defaults.heartbeat.to",
    "agents.entries.*.heartbeat.accountId",
    "agents.entries.*.heartbeat.to",
    "bindings.*.match.accountId",
    "bindings.*.match.guildId",
    "bindings.*.match.roles.*",
    "bindings.*.match.teamId",
    "commands.ownerAllowFrom.*",
    "cron.failureAlert.accountId",
    "cron.failureAlert.to",
    "session.identityLinks.*.*",
];

/// Rewrites `tree` in the one way that is read.
pub(crate) fn normalize(tree: &mut Value) {
    drop_points(tree);
    for pattern in IDS {
        for (_, id) in KeyPath::matches(pattern, tree) {
            if id.is_i64() || id.is_u64() {
                *id = id.to_string().into();
            }
        }
    }
    for kind in ["image", "speech"] {
        for (_, choice) in KeyPath::matches(&format!("agents.defaults.mediaModels.{kind}"), tree) {
            if choice.is_string() {
                *choice = json!({ "primary": choice.take() });
            }
        }
    }
    // These two of Anthropic's own settings say no more than a level does.
    for (_, level) in KeyPath::matches("agents.defaults.models.*.params.thinking", tree) {
        if *level == json!({ "type": "disabled" }) {
            *level = "off".into();
        } else if *level == json!({ "type": "adaptive" }) {
            *level = "adaptive".into();
        }
    }
}

/// JSON has one kind of number, so `9.0` is `9`, up to the size at which digits get lost.
fn drop_points(value: &mut Value) {
    let is_exact = |number: &f64| number.fract() == 0.0 && number.abs() < 2_f64.powi(53);
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_points),
        Value::Object(members) => members.values_mut().for_each(drop_points),
        _ => {
            if let Some(number) = value.as_f64().filter(is_exact) {
                *value = (number as i64).into();
            }
        }
    }
}
