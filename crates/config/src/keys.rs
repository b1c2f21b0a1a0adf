//! What to make of a key that nothing reads. The key stops the start, unless `openclaw_keys.txt` says
//! that it is harmless or that its value is what we do anyway.

use serde_json::Value;

use crate::error::Mistake;
use crate::path::{KeyPath, Step};
use crate::reader::Reader;
use crate::schema::Schema;

const OPENCLAW_KEYS: &str = include_str!("openclaw_keys.txt");

/// Why a setting that we cannot honour stops the start.
pub(crate) const UNSUPPORTED: &str = "this setting is not supported, and ignoring it could lift a restriction, send data elsewhere or change an answer";

/// Returns a warning for each key that `reader` ignored and that is harmless, and adds the others to `mistakes`.
pub(crate) fn judge(reader: &Reader<'_>, mistakes: &mut Vec<Mistake>) -> Vec<String> {
    let mut judge = Judge { schema: &reader.schema, warnings: Vec::new(), mistakes };
    for path in &reader.ignored {
        path.find(reader.tree).into_iter().for_each(|value| judge.check(path, value));
    }
    judge.warnings
}

struct Judge<'a> {
    schema: &'a Schema,
    warnings: Vec<String>,
    mistakes: &'a mut Vec<Mistake>,
}

/// Why a key may be ignored.
#[derive(Clone, Copy)]
enum Verdict {
    /// The value says what we do anyway.
    NoDifference,
    /// The value makes a difference, but one that allows no more and changes no answer.
    Harmless,
}

/// One key of a line of `openclaw_keys.txt`.
#[derive(Clone, Copy)]
struct Entry {
    name: &'static str,
    is_harmless: bool,
    /// The values that the key takes, separated by `|`.
    values: Option<&'static str>,
}

impl Entry {
    fn parse(word: &'static str) -> Self {
        let rest = word.trim_start_matches('~');
        let (name, values) = rest.split_once('=').unzip();
        Self { name: name.unwrap_or(rest), is_harmless: word.starts_with('~'), values }
    }

    fn verdict(self, value: &Value) -> Option<Verdict> {
        let fits = |word: &str| match word {
            "*" => true,
            "@off" => *value == false || is_switched_off(value),
            _ => value == word || word.parse::<Value>().is_ok_and(|json| json == *value),
        };
        let takes = self.values.map_or(self.is_harmless, |values| values.split('|').any(fits));
        // A feature that we lack is as good as switched off.
        let differs = self.is_harmless && (self.values.is_some() || !is_switched_off(value));
        takes.then_some(if differs { Verdict::Harmless } else { Verdict::NoDifference })
    }

    /// Says how the key can be made acceptable, besides by removing it.
    fn remedy(self) -> Option<String> {
        Some(match self.values? {
            "@off" => " or turn it off".into(),
            values => format!(" or set it to {}", values.replace('|', " or ")),
        })
    }
}

impl Judge<'_> {
    fn check(&mut self, path: &KeyPath, value: &Value) {
        let Some((Step::Key(key), section)) = path.0.split_last() else { return };
        let known = entries_of(section);
        let starts =
            |name: &&str| name.strip_suffix('*').is_some_and(|start| key.starts_with(start));
        let names = || known.iter().map(|entry| entry.name);
        let name =
            names().find(|name| name == key).or(names().filter(starts).max_by_key(|it| it.len()));
        let name = name.unwrap_or("*");
        let entries: Vec<_> = known.iter().filter(|entry| entry.name == name).collect();
        let ours = self.schema.keys_of(&without_account(section));
        // One of our keys is ignored only where it cannot hold, as `accounts` inside an account.
        if entries.is_empty() && !ours.contains(&key.as_str()) {
            let valid = ours.into_iter().chain(known.iter().map(|entry| entry.name));
            return self.mistakes.push(Mistake::new(path.clone(), unknown(key, valid)));
        }
        match (entries.iter().find_map(|entry| entry.verdict(value)), value) {
            (Some(Verdict::NoDifference), _) | (_, Value::Null) => {}
            (Some(Verdict::Harmless), _) => self.warn(path),
            // An empty section says nothing, unless its very name does, as a plugin's.
            (None, Value::Object(members)) if members.is_empty() && name != "*" => self.warn(path),
            (None, Value::Object(members)) if !entries_of(&path.0).is_empty() => {
                members.iter().for_each(|(key, member)| self.check(&path.key(key), member));
            }
            (None, _) => {
                let remedy = entries.iter().find_map(|entry| entry.remedy()).unwrap_or_default();
                let problem = format!("{UNSUPPORTED}; remove it{remedy}");
                self.mistakes.push(Mistake::new(path.clone(), problem));
            }
        }
    }

    fn warn(&mut self, path: &KeyPath) {
        self.warnings.push(format!("{path} is not supported, and is ignored"));
    }
}

fn distance(one: &str, other: &str) -> usize {
    strsim::damerau_levenshtein(&one.to_lowercase(), &other.to_lowercase())
}

/// Says whether `one` may be a misspelling of `other`.
pub(crate) fn is_near(one: &str, other: &str) -> bool {
    distance(one, other) <= 2
}

fn unknown<'a>(key: &str, valid: impl Iterator<Item = &'a str>) -> String {
    match valid.min_by_key(|name| distance(name, key)) {
        Some(nearest) => format!("unknown key; the nearest valid key is {nearest}"),
        None => "unknown key".into(),
    }
}

/// Returns `section` without its `accounts.<id>`, since an account takes the keys of its channel.
fn without_account(section: &[Step]) -> Vec<Step> {
    match section {
        [root, channel, accounts, _, rest @ ..]
            if root.is_key("channels") && accounts.is_key("accounts") =>
        {
            [root, channel].into_iter().chain(rest).cloned().collect()
        }
        _ => section.into(),
    }
}

/// Returns the entries of every line that is about `section`.
fn entries_of(section: &[Step]) -> Vec<Entry> {
    let section = without_account(section);
    let fits = |pattern: &str| KeyPath::dotted(pattern).is_pattern_of(&section);
    let lines = OPENCLAW_KEYS.lines().filter(|line| !line.starts_with('#'));
    (lines.filter_map(|line| line.split_once(':')))
        .filter(|(patterns, _)| patterns.split(' ').any(fits))
        .flat_map(|(_, keys)| keys.split_whitespace().map(Entry::parse))
        .collect()
}

pub(crate) fn is_switched_off(value: &Value) -> bool {
    value.get("enabled") == Some(&Value::Bool(false))
        || value.get("mode").is_some_and(|mode| mode == "off")
}
