//! Values that a turn's commands may use, and that its model must never see.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use cheliped_types::Token;

/// A shorter form of a value would turn up in other text by chance.
const MIN_ENCODED_BYTES: usize = 8;

/// The variables for a turn's commands, and the values to take out of whatever a tool returns.
///
/// ```
/// use cheliped_plugin::Secrets;
/// use cheliped_types::Token;
///
/// let secrets = Secrets::new(Default::default(), [("PIN", &Token::new("86753"))]);
/// assert_eq!(secrets.mask("Using 86753."), "Using [hidden: PIN].");
/// ```
#[derive(Clone, Default)]
pub struct Secrets {
    variables: Arc<BTreeMap<String, Token>>,
    /// Each text to hide with what stands in its place, the longest first.
    masks: Arc<[(String, String)]>,
}

impl Secrets {
    /// Gives commands `variables`, and masks each value in `hidden` with its name.
    pub fn new<'a>(
        variables: BTreeMap<String, Token>,
        hidden: impl IntoIterator<Item = (&'a str, &'a Token)>,
    ) -> Self {
        let mut masks = Vec::new();
        for (name, value) in hidden {
            masks.extend(forms(value.expose().trim()).map(|it| (it, format!("[hidden: {name}]"))));
        }
        masks.sort_by(|(a, _), (b, _)| (b.len(), a).cmp(&(a.len(), b)));
        masks.dedup_by(|(a, _), (b, _)| a == b);
        Self { variables: variables.into(), masks: masks.into() }
    }

    /// The variables that a command of this turn starts with.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.expose()))
    }

    /// `text` without the hidden values, whether plain or encoded for JSON, a URL or Base64.
    pub fn mask(&self, text: impl Into<String>) -> String {
        self.masks.iter().fold(text.into(), |text, (value, mask)| {
            if text.contains(value) { text.replace(value, mask) } else { text }
        })
    }

    /// Takes what is safe to show out of the text that a stream has brought. An end that may be the
    /// start of a hidden value stays in `pending`.
    pub fn take_masked(&self, pending: &mut String) -> String {
        let mut text = self.mask(std::mem::take(pending));
        let starts = self.masks.iter().flat_map(|(value, _)| {
            value.char_indices().skip(1).map(|(end, _)| value.split_at(end).0)
        });
        let unfinished = starts.filter(|start| text.ends_with(start)).map(str::len).max();
        *pending = text.split_off(text.len() - unfinished.unwrap_or(0));
        text
    }
}

/// The ways in which programs print `value` unasked, as `curl -v` does.
fn forms(value: &str) -> impl Iterator<Item = String> {
    let json = serde_json::Value::from(value).to_string();
    let json = json.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map(str::to_owned);
    let in_url = value.bytes().map(|byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    });
    // Base64 takes three bytes at a time, and the value may start at any of them.
    let base64 = (0..3).filter_map(|skipped| {
        let (groups, _) = value.as_bytes().get(skipped..)?.as_chunks::<3>();
        Some(BASE64_STANDARD_NO_PAD.encode(groups.as_flattened()))
    });
    let encoded = json.into_iter().chain([in_url.collect::<String>()]).chain(base64);
    let plain = Some(value.to_owned()).filter(|value| !value.is_empty());
    plain.into_iter().chain(encoded.filter(|form| form.len() >= MIN_ENCODED_BYTES))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}
