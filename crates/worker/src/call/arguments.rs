//! Mending a call's arguments where their meaning is plain. All else is left for the tool to refuse,
//! which tells the model what is wrong.

use cheliped_types::json;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

/// The lenient parser has no bound on its recursion.
const MAX_OPENERS: usize = 64;

/// The JSON object that `arguments` stands for. `None` if it is one, or if that cannot be told.
pub(super) fn mend(arguments: &str) -> Option<String> {
    let whole = json::well_formed_str(arguments);
    let text = whole.trim();
    if text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return (whole != arguments).then(|| text.into());
    }
    let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    let text = fenced.map_or(text, |text| text.trim_start_matches("json").trim());
    let unquoted = serde_json::from_str::<String>(text);
    let text = unquoted.as_deref().unwrap_or(text);
    only_object(text).or_else(|| relaxed(text)).map(|object| Value::Object(object).to_string())
}

/// For an object among placeholders and copies of itself, or before stray closers or a special token.
fn only_object(text: &str) -> Option<Map<String, Value>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Option<Map<_, _>>>();
    let mut found = values.next()?.ok()?.unwrap_or_default();
    loop {
        let rest = text.get(values.byte_offset()..)?.trim_start_matches(['}', ']', ' ', '\n']);
        if rest.is_empty() || (rest.starts_with("<|") && !rest.contains('{')) {
            return Some(found);
        }
        match values.next()?.ok()?.unwrap_or_default() {
            next if found.is_empty() => found = next,
            next if next.is_empty() || next == found => {}
            _ => return None,
        }
    }
}

/// For trailing commas, single quotes, bare keys, and line breaks within strings.
fn relaxed(text: &str) -> Option<Map<String, Value>> {
    let (mut escaped, mut quote, mut openers) = (String::new(), None, 0);
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        match (quote, char) {
            // Whether `\d` means a `d` or a backslash and a `d` is not plain.
            (Some(_), '\\') => {
                escaped.extend([char, chars.next().filter(|it| "\"'\\/bfnrtu".contains(*it))?]);
                continue;
            }
            (Some(_), '\n' | '\r') => {
                escaped.extend(char.escape_default());
                continue;
            }
            (Some(open), _) if open == char => quote = None,
            (None, '"' | '\'') => quote = Some(char),
            (None, '{' | '[') => openers += 1,
            // A quote in a comment would hide openers from this count.
            (None, '/') => return None,
            _ => {}
        }
        escaped.push(char);
    }
    (openers <= MAX_OPENERS).then(|| json5::from_str(&escaped).ok())?
}
