//! What to make of a key that nothing reads. It stops the start, unless `known_keys.txt` says that
//! it is harmless or that its value is what we do anyway.

use serde_json::Value;

use super::error::Mistake;
use super::path::{KeyPath, Step};

const KNOWN: &str = include_str!("known_keys.txt");

/// Why a setting that we cannot honour stops the start.
pub(super) const UNSUPPORTED: &str = "this setting is not supported, and ignoring it could lift a restriction, send data elsewhere or change an answer";

/// Returns a warning for each of the `ignored` keys that is harmless, and adds the others to `mistakes`.
pub(super) fn judge(tree: &Value, ignored: &[KeyPath], mistakes: &mut Vec<Mistake>) -> Vec<String> {
    let mut judge = Judge { warnings: Vec::new(), mistakes };
    for path in ignored {
        path.find(tree).into_iter().for_each(|value| judge.check(path, value));
    }
    judge.warnings
}

struct Judge<'a> {
    warnings: Vec<String>,
    mistakes: &'a mut Vec<Mistake>,
}

/// Why a key may be ignored.
#[derive(Clone, Copy)]
enum Verdict {
    /// The value says what we do anyway.
    NoDifference,
    /// It makes a difference, but one that allows no more and changes no answer.
    Harmless,
}

/// One key of a line of `known_keys.txt`.
#[derive(Clone, Copy)]
struct Entry {
    name: &'static str,
    is_harmless: bool,
    /// The values that it takes, separated by `|`.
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
        let name = if known.iter().any(|entry| entry.name == key) { key } else { "*" };
        let entries: Vec<_> = known.iter().filter(|entry| entry.name == name).collect();
        if entries.is_empty() {
            return self.mistakes.push(Mistake::new(path.clone(), unknown(key, &known)));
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

fn unknown(key: &str, known: &[Entry]) -> String {
    let distance =
        |name: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &key.to_lowercase());
    match known.iter().map(|entry| entry.name).min_by_key(distance) {
        Some(nearest) => format!("unknown key; the nearest valid key is {nearest}"),
        None => "unknown key".into(),
    }
}

/// Returns the entries of every line that is about `section`.
fn entries_of(section: &[Step]) -> Vec<Entry> {
    let is_key = |step: &Step, name: &str| matches!(step, Step::Key(key) if key == name);
    let section: Vec<_> = match section {
        [root, channel, accounts, _, rest @ ..]
            if is_key(root, "channels") && is_key(accounts, "accounts") =>
        {
            [root, channel].into_iter().chain(rest).collect()
        }
        _ => section.iter().collect(),
    };
    let fits = |pattern: &str| {
        let parts: Vec<_> = pattern.split('.').filter(|part| !part.is_empty()).collect();
        parts.len() == section.len()
            && parts.iter().zip(&section).all(|(part, step)| *part == "*" || is_key(step, part))
    };
    let lines = KNOWN.lines().filter(|line| !line.starts_with('#'));
    (lines.filter_map(|line| line.split_once(':')))
        .filter(|(patterns, _)| patterns.split(' ').any(fits))
        .flat_map(|(_, keys)| keys.split_whitespace().map(Entry::parse))
        .collect()
}

fn is_switched_off(value: &Value) -> bool {
    value.get("enabled") == Some(&Value::Bool(false))
        || value.get("mode").is_some_and(|mode| mode == "off")
}
