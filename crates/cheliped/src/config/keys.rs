//! What to make of a key that nothing reads: a mistake, or a feature of OpenClaw that we lack.

use serde_json::Value;

use super::error::Mistake;
use super::path::{KeyPath, Step};

const KNOWN: &str = include_str!("known_keys.txt");

/// A warning for each of the `ignored` keys that can safely be, or the first that cannot.
pub(super) fn judge(tree: &Value, ignored: &[KeyPath]) -> Result<Vec<String>, Mistake> {
    ignored.iter().try_for_each(|path| check(tree, path))?;
    let is_bookkeeping =
        |path: &&KeyPath| matches!(path.to_string().as_str(), "$schema" | "meta" | "wizard");
    let is_idle_channel = |path: &KeyPath| {
        path.starts_with(&["channels"].into()) && path.find(tree).is_some_and(is_switched_off)
    };
    Ok(ignored
        .iter()
        .filter(|path| !is_bookkeeping(path) && !is_idle_channel(path))
        .map(|path| format!("{path} is not supported, and is ignored"))
        .collect())
}

fn check(tree: &Value, path: &KeyPath) -> Result<(), Mistake> {
    let (Some((Step::Key(key), section)), Some(value)) = (path.0.split_last(), path.find(tree))
    else {
        return Ok(());
    };
    let known = keys_of(section).unwrap_or_default();
    let names = || known.split_whitespace().map(|name| name.trim_start_matches('!'));
    if !names().any(|name| name == key || name == "*") {
        let nearest = names().min_by_key(|name| {
            strsim::damerau_levenshtein(&name.to_lowercase(), &key.to_lowercase())
        });
        let hint =
            nearest.map(|name| format!("; the nearest valid key is {name}")).unwrap_or_default();
        return Err(Mistake::new(path.clone(), format!("unknown key{hint}")));
    }
    if known.split_whitespace().any(|name| name.strip_prefix('!') == Some(key))
        && !is_switched_off(value)
        && !restricts_nothing(key, value)
    {
        return Err(Mistake::new(
            path.clone(),
            "this restriction is not supported, and ignoring it would allow more than it says; remove it to start",
        ));
    }
    let members =
        value.as_object().filter(|_| keys_of(&path.0).is_some() && !is_switched_off(value));
    members.into_iter().flatten().try_for_each(|(key, _)| check(tree, &path.key(key)))
}

fn keys_of(section: &[Step]) -> Option<&'static str> {
    KNOWN
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(':'))
        .find_map(|(patterns, keys)| {
            let fits = |pattern: &str| {
                let parts: Vec<_> = pattern.split('.').filter(|part| !part.is_empty()).collect();
                parts.len() == section.len()
                    && parts.iter().zip(section).all(|(part, step)| {
                        *part == "*" || matches!(step, Step::Key(key) if key == part)
                    })
            };
            patterns.split(' ').any(fits).then_some(keys)
        })
}

/// Whether `value` is what OpenClaw does when the restriction `key` is absent.
fn restricts_nothing(key: &str, value: &Value) -> bool {
    match key {
        "backend" => value == "docker",
        "contextVisibility" => value == "all",
        "modelPolicy" => *value == serde_json::json!({ "allow": [] }),
        _ => false,
    }
}

fn is_switched_off(value: &Value) -> bool {
    value.is_null()
        || *value == false
        || value.as_object().is_some_and(serde_json::Map::is_empty)
        || value.get("enabled") == Some(&Value::Bool(false))
        || value.get("mode").is_some_and(|mode| mode == "off")
}
