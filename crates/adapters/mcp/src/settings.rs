//! A config that has been checked.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::secrets::Secrets;
use crate::{McpConfig, Transport};

/// What is wrong with an [`McpConfig`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` {reason}")]
#[non_exhaustive]
pub struct ConfigError {
    /// The key, as it is spelled in a config file, such as `oauth.redirectUrl`.
    pub key: String,
    /// The rest of the sentence. It never quotes the value.
    pub reason: &'static str,
}

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) config: McpConfig,
    pub(crate) target: Target,
    pub(crate) redirect: Option<Url>,
    pub(crate) connection_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) secrets: Secrets,
}

pub(crate) enum Target {
    Program(String),
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue> },
}

impl Settings {
    pub(crate) fn new(name: &str, config: McpConfig) -> Result<Self, ConfigError> {
        Ok(Self {
            name: name.into(),
            target: target(&config)?,
            redirect: config.oauth.redirect_url.as_deref().map(redirect).transpose()?,
            connection_timeout: timeout("connectionTimeoutMs", config.connection_timeout_ms, 30)?,
            request_timeout: timeout("requestTimeoutMs", config.request_timeout_ms, 60)?,
            secrets: Secrets::of(&config),
            config,
        })
    }
}

pub(crate) fn wrong(key: &str, reason: &'static str) -> ConfigError {
    ConfigError { key: key.into(), reason }
}

fn target(config: &McpConfig) -> Result<Target, ConfigError> {
    let command = config.command.as_deref().filter(|command| !command.trim().is_empty());
    match (command, &config.url, config.transport) {
        (Some(_), Some(_), _) => Err(wrong("url", "cannot be set together with `command`")),
        (None, None, _) => Err(wrong("command", "or `url` must be set")),
        (_, _, Some(Transport::Sse)) => Err(wrong(
            "transport",
            "cannot be \"sse\"; use the server's \"streamable-http\" address",
        )),
        (Some(_), _, Some(Transport::StreamableHttp)) => Err(wrong("transport", "needs a `url`")),
        (_, Some(_), Some(Transport::Stdio)) => Err(wrong("transport", "needs a `command`")),
        (Some(_), _, _) if config.auth.is_some() => Err(wrong("auth", "needs a `url`")),
        (Some(command), _, _) => Ok(Target::Program(command.into())),
        (_, Some(url), _) => {
            let url = Url::parse(url.expose())
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))
                .ok_or_else(|| wrong("url", "must be an http or https address"))?;
            Ok(Target::Http { url, headers: headers(config)? })
        }
    }
}

fn headers(config: &McpConfig) -> Result<HashMap<HeaderName, HeaderValue>, ConfigError> {
    let mut headers = HashMap::new();
    for (name, value) in &config.headers {
        let (Ok(name), Ok(mut value)) = (name.parse(), HeaderValue::from_str(value.expose()))
        else {
            return Err(wrong(&format!("headers.{name}"), "is not a valid header"));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    if config.auth.is_some() {
        headers.remove(&AUTHORIZATION);
    }
    Ok(headers)
}

fn redirect(url: &str) -> Result<Url, ConfigError> {
    Url::parse(url)
        .ok()
        .filter(|url| url.scheme() == "http")
        .filter(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
        .ok_or_else(|| wrong("oauth.redirectUrl", "must be an http address on loopback"))
}

fn timeout(key: &str, millis: Option<u64>, default_secs: u64) -> Result<Duration, ConfigError> {
    match millis {
        Some(0) => Err(wrong(key, "must be more than 0")),
        Some(millis) => Ok(Duration::from_millis(millis)),
        None => Ok(Duration::from_secs(default_secs)),
    }
}
