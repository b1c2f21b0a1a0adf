//! Takes secrets out of what a server says.

use std::cmp::Reverse;
use std::collections::VecDeque;

use cheliped_types::Token;
use parking_lot::Mutex;
use reqwest::Url;

use crate::McpConfig;

/// Hiding anything shorter would mangle ordinary words.
const MIN_BYTES: usize = 6;
const MAX_LEARNED: usize = 16;
const CREDENTIAL_WORDS: [&str; 6] = ["AUTH", "COOKIE", "KEY", "PASSW", "SECRET", "TOKEN"];
/// Variables without which an error message would make little sense.
const HARMLESS: [&str; 8] = ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"];

pub(crate) struct Secrets {
    /// Values whose names mark them as credentials.
    certain: Vec<String>,
    /// Any other value of a variable, a header or the address.
    possible: Vec<String>,
    /// The latest tokens of a login.
    learned: Mutex<VecDeque<String>>,
}

impl Secrets {
    pub(crate) fn of(config: &McpConfig) -> Self {
        let mut certain = Vec::new();
        let mut possible = Vec::new();
        let mut add = |name: &str, value: &str| {
            let name = name.to_uppercase();
            let words = name.replace("AUTHOR_", "");
            let is_credential = CREDENTIAL_WORDS.iter().any(|word| words.contains(word));
            let list = if is_credential { &mut certain } else { &mut possible };
            if !HARMLESS.contains(&name.as_str()) {
                // A server would quote a header's credential without its scheme.
                list.push(value.strip_prefix("Bearer ").unwrap_or(value).to_owned());
            }
        };
        for (name, value) in config.env.iter().chain(&config.headers) {
            add(name, value.expose());
        }
        if let Some(url) = config.url.as_ref().and_then(|url| Url::parse(url.expose()).ok()) {
            url.query_pairs().for_each(|(name, value)| add(&name, &value));
            add("password", url.password().unwrap_or_default());
            add("location", url.path());
        }
        certain.extend(config.oauth.client_secret.iter().map(|secret| secret.expose().into()));
        Self { certain, possible, learned: Mutex::default() }
    }

    pub(crate) fn learn(&self, token: &Token) {
        let mut learned = self.learned.lock();
        learned.retain(|known| known != token.expose());
        learned.push_front(token.expose().into());
        learned.truncate(MAX_LEARNED);
    }

    /// For a tool's result, in which a folder or a region from the config has to stay readable.
    pub(crate) fn hide_credentials(&self, text: String) -> String {
        hide(text, self.learned.lock().iter().chain(&self.certain))
    }

    /// For an account of a failure.
    pub(crate) fn hide_all(&self, text: String) -> String {
        hide(text, self.learned.lock().iter().chain(&self.certain).chain(&self.possible))
    }
}

fn hide<'a>(text: String, secrets: impl Iterator<Item = &'a String>) -> String {
    let mut secrets: Vec<_> = secrets.filter(|secret| secret.len() >= MIN_BYTES).collect();
    // One secret may be part of another.
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets.into_iter().fold(text, |text, secret| text.replace(secret, "[hidden]"))
}
