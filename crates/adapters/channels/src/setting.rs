//! Checks of an account's settings.

use reqwest::Url;

/// A setting that a channel cannot work with. It never quotes the value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: expected {expected}")]
#[non_exhaustive]
pub struct InvalidSetting {
    /// Its key in the account's section, such as `botToken`.
    pub key: &'static str,
    /// What it should be.
    pub expected: &'static str,
}

pub(crate) fn http_url(key: &'static str, text: &str) -> Result<Url, InvalidSetting> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(InvalidSetting { key, expected: "an http or https URL" })
}

/// A path that a router takes literally.
pub(crate) fn path(key: &'static str, text: String) -> Result<String, InvalidSetting> {
    let is_literal = text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
    let expected = "a path that starts with / and has only letters, digits and / - _ . ~";
    (text.starts_with('/') && is_literal).then_some(text).ok_or(InvalidSetting { key, expected })
}
