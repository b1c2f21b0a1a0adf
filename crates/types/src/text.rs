//! Small text helpers that every layer needs.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::ParseError;

/// The first `max_chars` characters of `text`.
pub fn prefix(text: &str, max_chars: usize) -> &str {
    text.char_indices().nth(max_chars).and_then(|(end, _)| text.get(..end)).unwrap_or(text)
}

/// The last `max_chars` characters of `text`.
pub fn suffix(text: &str, max_chars: usize) -> &str {
    let start = text.char_indices().rev().take(max_chars).last().map_or(text.len(), |(at, _)| at);
    text.get(start..).unwrap_or(text)
}

/// The first `max_chars` characters of `text`, and a mark if it had more.
pub fn cut(text: &str, max_chars: usize) -> String {
    let kept = prefix(text, max_chars);
    let mark = if kept.len() < text.len() { " [cut]" } else { "" };
    format!("{kept}{mark}")
}

/// One line of at most `max_chars` characters, and an ellipsis if `text` had more.
pub fn preview(text: &str, max_chars: usize) -> String {
    let kept = prefix(text, max_chars);
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    kept.replace(char::is_control, " ") + ellipsis
}

/// Whether `name` fits `pattern`, in which each `*` stands for any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}

/// Reads a duration such as `500ms`, `1.5s`, `1h30m` or `30d`. A bare number counts `bare_unit`s.
///
/// # Errors
///
/// Fails on an unknown unit, and on a number that is negative, malformed or too large.
pub fn duration(text: &str, bare_unit: Duration) -> Result<Duration, ParseError> {
    let parse = || {
        let lowered = text.trim().to_ascii_lowercase();
        let scaled = |number: &str, unit: f64| {
            Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * unit).ok()
        };
        if !lowered.contains(char::is_alphabetic) {
            return scaled(&lowered, bare_unit.as_secs_f64());
        }
        let mut total = Duration::ZERO;
        let mut rest = lowered.as_str();
        while !rest.is_empty() {
            let (number, tail) = rest.split_at_checked(rest.find(char::is_alphabetic)?)?;
            rest = tail.trim_start_matches(char::is_alphabetic);
            let unit = match tail.strip_suffix(rest)? {
                "ms" => 0.001,
                "s" => 1.0,
                "m" => 60.0,
                "h" => 3600.0,
                "d" => 86_400.0,
                _ => return None,
            };
            total = total.checked_add(scaled(number, unit)?)?;
        }
        Some(total)
    };
    parse().ok_or_else(|| ParseError::new(text, "a duration such as 500ms, 2s, 1h30m or 30d"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(prefix("你好🦀!", 3), "你好🦀");
        assert_eq!(prefix("ab", 3), "ab");
        assert_eq!([0, 2, 9].map(|count| suffix("你好🦀!", count)), ["", "🦀!", "你好🦀!"]);
        assert_eq!(preview("a\nb🦀c", 4), "a b🦀…");
    }

    #[test]
    fn durations_read_as_people_type_them() {
        let millis = |text| duration(text, Duration::from_secs(60)).ok().map(|d| d.as_millis());
        assert_eq!(millis("500ms"), Some(500));
        assert_eq!(millis(" 1.5S "), Some(1500));
        assert_eq!(millis("1h 30m"), Some(5_400_000));
        assert_eq!(millis("2"), Some(120_000));
        for bad in ["", "soon", "-1s", "1h30", "3 weeks", "1e999s", "NaN"] {
            assert_eq!(millis(bad), None, "{bad}");
        }
    }
}

/// A string or a number, since people write ids and durations with and without quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a whole number")]
enum Loose {
    Text(String),
    Number(i64),
}

impl Loose {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
        }
    }
}

/// Deserializes a string, or a whole number as its decimal string.
pub fn or_number<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Loose::deserialize(input).map(Loose::into_text)
}

/// Deserializes as [`or_number`] does, and reads `null` as `None`.
pub fn or_number_or_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::deserialize(input)?.map(Loose::into_text))
}
