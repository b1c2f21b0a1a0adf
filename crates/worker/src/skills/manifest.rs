//! The front matter of a `SKILL.md`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The JSON5 parser recurses without a limit.
const MAX_BRACKETS: usize = 200;
/// The keys of `metadata` under which OpenClaw's releases look.
const OWNERS: [&str; 3] = ["openclaw", "clawdbot", "moltbot"];

#[derive(Debug, Default)]
pub(super) struct Manifest {
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
    pub(super) is_hidden_from_model: bool,
    pub(super) is_hidden_from_people: bool,
    pub(super) metadata: Metadata,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    #[serde(deserialize_with = "list")]
    pub(super) os: Vec<String>,
    /// Waives `requires`.
    pub(super) always: bool,
    pub(super) primary_env: Option<String>,
    pub(super) skill_key: Option<String>,
    pub(super) requires: Requirements,
}

/// What a skill needs of its machine, or lacks of that.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Requirements {
    /// Programs, all of them.
    #[serde(deserialize_with = "list")]
    pub bins: Vec<String>,
    /// Programs, one of them.
    #[serde(deserialize_with = "list")]
    pub any_bins: Vec<String>,
    /// Environment variables.
    #[serde(deserialize_with = "list")]
    pub env: Vec<String>,
    /// Settings of the config.
    #[serde(deserialize_with = "list")]
    pub config: Vec<String>,
    /// Operating systems, one of them.
    #[serde(skip_deserializing)]
    pub os: Vec<String>,
}

/// Reads a list, or a text with commas between its items.
fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of names")]
    enum List {
        Items(Vec<String>),
        Text(String),
    }
    Ok(match Option::deserialize(input)? {
        Some(List::Items(items)) => items,
        Some(List::Text(text)) => {
            text.split([',', ' ']).filter(|item| !item.is_empty()).map(Into::into).collect()
        }
        None => Vec::new(),
    })
}

impl Manifest {
    /// Reads the start of a file, or says what is wrong with it.
    pub(super) fn parse(file: &str) -> Result<Self, String> {
        let mut lines = file.trim_start().lines().map(str::trim_end);
        if lines.next() != Some("---") {
            return Err("it does not begin with front matter between two lines of ---".into());
        }
        let fields = fields(lines.take_while(|line| *line != "---"));
        let text = |key: &str| {
            let text = match fields.get(key)? {
                Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
                Value::Null => return None,
                other => other.to_string(),
            };
            Some(text).filter(|text| !text.is_empty())
        };
        let is = |key, words: [&str; 4]| {
            text(key).is_some_and(|value| words.iter().any(|it| it.eq_ignore_ascii_case(&value)))
        };
        let metadata = fields.get("metadata").map(metadata).transpose();
        Ok(Self {
            name: text("name"),
            description: text("description"),
            is_hidden_from_model: is("disable-model-invocation", ["true", "yes", "on", "1"]),
            is_hidden_from_people: is("user-invocable", ["false", "no", "off", "0"]),
            metadata: (metadata.map_err(|why| format!("its metadata cannot be read: {why}"))?)
                .unwrap_or_default(),
        })
    }
}

/// Each field is read by itself, since people write descriptions that are no YAML, such as one
/// with a colon. Such a field is the text that follows its key.
fn fields<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeMap<String, Value> {
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let mut written = Vec::<(&str, String)>::new();
    for line in lines {
        match (line.split_once(':').filter(|(key, _)| is_key(key)), written.last_mut()) {
            (Some((key, value)), _) => written.push((key, value.into())),
            (None, Some((_, value))) => value.extend(["\n", line]),
            (None, None) => {}
        }
    }
    let read = |(key, value): (&str, String)| {
        let yaml = serde_saphyr::from_str::<BTreeMap<String, Value>>(&format!("it: {value}\n"));
        let parsed = yaml.ok().and_then(|mut map| map.remove("it"));
        (key.to_owned(), parsed.unwrap_or_else(|| value.into()))
    };
    written.into_iter().map(read).collect()
}

fn metadata(field: &Value) -> Result<Metadata, String> {
    let all = match field {
        Value::String(text) if text.matches(['{', '[']).count() > MAX_BRACKETS => {
            return Err("it is too large".into());
        }
        Value::String(text) => json5::from_str(text).map_err(|error| error.to_string())?,
        other => other.clone(),
    };
    let ours = OWNERS.iter().find_map(|owner| all.get(owner).filter(|it| !it.is_null()));
    ours.map_or(Ok(Metadata::default()), Metadata::deserialize).map_err(|error| error.to_string())
}
