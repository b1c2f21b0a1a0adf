//! Checks of an account's settings.

/// A setting that a channel cannot work with. It never quotes the value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: expected {expected}")]
#[non_exhaustive]
pub struct InvalidSetting {
    /// The setting's key in the account's section, such as `botToken`.
    pub key: &'static str,
    /// What it should be.
    pub expected: &'static str,
}

#[cfg(any(
    feature = "discord",
    feature = "matrix",
    feature = "slack",
    feature = "telegram",
    feature = "webhook"
))]
pub(crate) fn http_url(key: &'static str, text: &str) -> Result<reqwest::Url, InvalidSetting> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(InvalidSetting { key, expected: "an http or https URL" })
}

/// A path that a router takes literally.
#[cfg(any(feature = "slack", feature = "telegram", feature = "webhook"))]
pub(crate) fn path(key: &'static str, text: String) -> Result<String, InvalidSetting> {
    let is_literal = text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    let expected = "a path that starts with / and has only letters, digits and / - _ .";
    (text.starts_with('/') && is_literal).then_some(text).ok_or(InvalidSetting { key, expected })
}

/// A client that goes through `proxy`, if there is one.
#[cfg(any(feature = "discord", feature = "matrix", feature = "telegram"))]
pub(crate) fn client(
    proxy: Option<&cheliped_types::Token>,
) -> Result<cheliped_http::LazyClient, InvalidSetting> {
    let Some(proxy) = proxy else { return Ok(Default::default()) };
    reqwest::Url::parse(proxy.expose())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"))
        .and_then(|url| reqwest::Proxy::all(url).ok())
        .map(cheliped_http::LazyClient::through)
        .ok_or(InvalidSetting { key: "proxy", expected: "an http, https or socks5 URL" })
}
