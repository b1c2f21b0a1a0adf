//! Values that a file may write in more ways than our types take.

use serde_json::{Value, json};

use crate::path::{KeyPath, Step};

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
    // Matrix has these in `dm`, and so had Slack and Discord.
    for scope in ["channels.*", "channels.*.accounts.*"] {
        for (_, account) in KeyPath::matches(scope, tree) {
            move_key(account, "dm.policy", "dmPolicy");
            move_key(account, "dm.allowFrom", "allowFrom");
        }
    }
    for scope in ["channels.matrix", "channels.matrix.accounts.*"] {
        KeyPath::matches(scope, tree)
            .into_iter()
            .for_each(|(_, it)| _ = move_key(it, "rooms", "groups"));
    }
    lift_model_params(tree);
    hand_out_models(tree);
    // That setting goes to OpenRouter alone.
    move_key(
        tree,
        "models.providers.openrouter.params.provider",
        "agents.defaults.params.provider",
    );
    for kind in ["image", "speech"] {
        for (_, choice) in KeyPath::matches(&format!("agents.defaults.mediaModels.{kind}"), tree) {
            if choice.is_string() {
                *choice = json!({ "primary": choice.take() });
            }
        }
    }
    // These settings of Anthropic's and Moonshot's say no more than a level does.
    for (_, level) in KeyPath::matches("agents.defaults.models.*.params.thinking", tree) {
        if *level == json!({ "type": "disabled" }) {
            *level = "off".into();
        } else if *level == json!({ "type": "adaptive" }) {
            *level = "adaptive".into();
        } else if *level == json!({ "type": "enabled" }) {
            *level = "medium".into();
        }
    }
}

/// Moves the value at the dotted path `from` in `section` to `to`, unless there is one already.
pub(crate) fn move_key(section: &mut Value, from: &str, to: &str) -> bool {
    let (from, to) = (KeyPath::dotted(from), KeyPath::dotted(to));
    let Some(value) = from.find(section).filter(|_| to.find(section).is_none()).cloned() else {
        return false;
    };
    to.insert(section, value) && from.remove(section).is_some()
}

/// Each channel reads its part of `channels.modelByChannel`. A channel without a section has no chats.
fn hand_out_models(tree: &mut Value) {
    let Some(channels) = tree.get_mut("channels") else { return };
    let Some(models) = channels.get("modelByChannel").and_then(Value::as_object).cloned() else {
        return;
    };
    for id in models.keys() {
        let from = format!("modelByChannel.{id}");
        match channels.get(id) {
            Some(_) => _ = move_key(channels, &from, &format!("{id}.modelByChat")),
            None => _ = KeyPath::dotted(&from).remove(channels),
        }
    }
}

/// A listed model's level of thinking is read from `agents.defaults.models`.
fn lift_model_params(tree: &mut Value) {
    let mut lifted = Vec::new();
    for (path, model) in KeyPath::matches("models.providers.*.models.*", tree) {
        let (Some(Step::Key(provider)), Some(id)) =
            (path.0.get(2), model.get("id").and_then(Value::as_str))
        else {
            continue;
        };
        let name = format!("{provider}/{id}");
        let level = match KeyPath::from(["params", "thinking"]).remove(model) {
            Some(Value::Bool(is_on)) => if is_on { "medium" } else { "off" }.into(),
            Some(level) => level,
            None => continue,
        };
        lifted.push((
            KeyPath::from(["agents", "defaults", "models", &name, "params", "thinking"]),
            level,
        ));
    }
    for (path, level) in lifted {
        path.insert(tree, level);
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
