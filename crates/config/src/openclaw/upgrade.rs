//! Rewriting the keys of OpenClaw's earlier releases.

use serde_json::{Map, Value};

use crate::path::KeyPath;
use crate::spelling::move_key;

const RENAMED: &str = include_str!("renamed.txt");

/// Brings `tree` up to date, and says what has become of each key that has moved or gone. A key whose
/// new place is taken stays, so that loading names it.
pub(super) fn upgrade(tree: &mut Value) -> Vec<String> {
    name_listed_agents(tree);
    name_streaming_modes(tree);
    let mut changes = Vec::new();
    let lines = RENAMED.lines().filter(|line| !line.starts_with('#'));
    for (patterns, rules) in lines.filter_map(|line| line.split_once(':')) {
        for pattern in patterns.split(' ') {
            let sections = match pattern {
                "." => vec![(KeyPath::default(), &mut *tree)],
                _ => KeyPath::matches(pattern, tree),
            };
            for (path, section) in sections {
                let rules = rules.split_whitespace().filter_map(|rule| rule.split_once('>'));
                changes.extend(rules.filter_map(|(old, new)| rename(section, &path, old, new)));
            }
        }
    }
    move_identity(tree);
    respell_values(tree);
    for emptied in ["routing.groupChat", "routing", "cron.failureDestination"].map(KeyPath::dotted)
    {
        if emptied.find(tree).and_then(Value::as_object).is_some_and(Map::is_empty) {
            emptied.remove(tree);
        }
    }
    changes
}

fn rename(section: &mut Value, path: &KeyPath, old: &str, new: &str) -> Option<String> {
    let [from, to] = [old, new].map(|key| path.join(&KeyPath::dotted(key)));
    match new {
        "" => KeyPath::dotted(old)
            .remove(section)
            .map(|_| format!("{from} is retired, and was dropped")),
        _ => move_key(section, old, new).then(|| format!("{from} is now {to}")),
    }
}

/// Earlier releases have `agents.list`, with the id inside each agent and the first as the default.
fn name_listed_agents(tree: &mut Value) {
    let Some(agents) = tree.get_mut("agents").and_then(Value::as_object_mut) else { return };
    let named = |agent: &Value| {
        let mut agent = agent.as_object()?.clone();
        Some((agent.remove("id")?.as_str()?.to_owned(), agent))
    };
    let list =
        agents.get("list").and_then(Value::as_array).filter(|_| !agents.contains_key("entries"));
    let Some(mut list) = list.and_then(|list| list.iter().map(named).collect::<Option<Vec<_>>>())
    else {
        return;
    };
    if list.iter().all(|(_, agent)| agent.get("default") != Some(&true.into()))
        && let Some((_, first)) = list.first_mut()
    {
        first.insert("default".into(), true.into());
    }
    agents.remove("list");
    agents.insert("entries".into(), list.into_iter().collect());
}

/// Earlier releases have a channel's `streaming` as a word or a flag, for what is now its `mode`.
fn name_streaming_modes(tree: &mut Value) {
    for pattern in ["channels.*.streaming", "channels.*.accounts.*.streaming"] {
        for (_, streaming) in KeyPath::matches(pattern, tree) {
            let mode = match &*streaming {
                Value::String(mode) => mode.as_str(),
                Value::Bool(true) => "partial",
                Value::Bool(false) => "off",
                _ => continue,
            };
            *streaming = Value::from_iter([("mode", mode)]);
        }
    }
}

/// Earlier releases have one `identity`, which is now the default agent's.
fn move_identity(tree: &mut Value) {
    let agents = tree.pointer("/agents/entries").and_then(Value::as_object);
    let marked =
        agents.and_then(|all| all.iter().find(|(_, it)| it.get("default") == Some(&true.into())));
    let id = marked.or(agents.and_then(|all| all.iter().next())).map_or("main", |(id, _)| id);
    move_key(tree, "identity", &format!("agents.entries.{id}.identity"));
}

/// The values that are written differently now, or under a key that means their opposite.
fn respell_values(tree: &mut Value) {
    for (_, api) in KeyPath::matches("models.providers.*.api", tree) {
        if api == "openai" {
            *api = "openai-completions".into();
        }
    }
    for (_, age) in KeyPath::matches("session.maintenance.pruneAfter", tree) {
        if age.is_number() {
            *age = format!("{age}d").into();
        }
    }
    // A mention is required by default.
    if tree.pointer("/routing/groupChat/requireMention") == Some(&true.into())
        || tree.pointer("/channels/telegram").is_none()
    {
        KeyPath::dotted("routing.groupChat.requireMention").remove(tree);
    }
    move_key(tree, "routing.groupChat.requireMention", "channels.telegram.requireMention");
    for server in
        KeyPath::matches("mcp.servers.*", tree).into_iter().filter_map(|(_, it)| it.as_object_mut())
    {
        match server.get("transport").and_then(Value::as_str) {
            Some("http") => _ = server.insert("transport".into(), "streamable-http".into()),
            Some("stdio") => _ = server.remove("transport"),
            _ => {}
        }
        if let Some(is_disabled) = server.get("disabled").and_then(Value::as_bool) {
            server.remove("disabled");
            server.entry("enabled").or_insert((!is_disabled).into());
        }
        let timeouts = [
            ("connectTimeout", "connectionTimeoutMs"),
            ("connect_timeout", "connectionTimeoutMs"),
            ("timeout", "requestTimeoutMs"),
        ];
        for (old, new) in timeouts {
            if let Some(seconds) = server.get(old).and_then(Value::as_f64) {
                server.remove(old);
                server.entry(new).or_insert(((seconds * 1000.0) as u64).into());
            }
        }
    }
}
