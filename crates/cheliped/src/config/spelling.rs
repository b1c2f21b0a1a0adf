//! Values that a file may write in more ways than our types take.

use serde_json::Value;

use super::path::KeyPath;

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

/// Rewrites `tree` in the one way that is read, and warns of what that drops.
pub(super) fn normalize(tree: &mut Value) -> Vec<String> {
    drop_points(tree);
    for pattern in IDS {
        for (_, id) in KeyPath::matches(pattern, tree) {
            if id.is_i64() || id.is_u64() {
                *id = id.to_string().into();
            }
        }
    }
    // OpenClaw hands an object here to the vendor as it is.
    let levels = KeyPath::matches("agents.defaults.models.*.params.thinking", tree).into_iter();
    (levels.filter(|(_, level)| level.is_object()))
        .map(|(path, level)| {
            level.take();
            format!("{path} is ignored: only a level such as \"low\" is supported")
        })
        .collect()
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
