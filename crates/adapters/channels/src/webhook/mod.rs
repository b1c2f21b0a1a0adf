//! A channel to any program, over HTTP posts that are signed as Standard Webhooks specifies.

mod payload;
mod receive;
mod send;
mod signature;

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{Channel, ChannelInfo, Format, Inbound, Markup, Outgoing, SendError};
use cheliped_types::Token;
use serde::Deserialize;

use self::receive::Listener;
use self::send::Poster;
use self::signature::Key;
use crate::setting::{self, InvalidSetting};

/// Enough that nearly every reply is one message.
const MAX_UNITS: usize = 100_000;

/// The adapter's keys in `channels.webhook`, or in one of its accounts.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SignedWebhookConfig {
    /// The key for both directions: `whsec_`, then at least 24 bytes in base64. Required.
    pub secret: Option<Token>,
    /// Where messages are posted. Without it, nothing can be sent.
    pub url: Option<String>,
    /// Where the gateway takes messages. Without it, nothing is received.
    pub path: Option<String>,
    /// For how long the program at `url` drops a `webhook-id` that it has seen. Within that time,
    /// a post of unknown outcome is repeated.
    pub dedupe_seconds: u32,
}

/// One program that exchanges signed JSON messages with the gateway. Its channel id is `webhook`.
///
/// ```
/// use cheliped_channels::{SignedWebhook, SignedWebhookConfig};
/// use cheliped_types::Token;
///
/// let mut config = SignedWebhookConfig::default();
/// config.secret = Some(Token::new("whsec_dXNlIDMyIHJhbmRvbSBieXRlcyBpbnN0ZWFk"));
/// config.url = Some("https://example.com/replies".into());
/// config.path = Some("/webhook".into());
/// let channel = SignedWebhook::from_config(&config)?;
/// # Ok::<(), cheliped_channels::InvalidSetting>(())
/// ```
pub struct SignedWebhook {
    poster: Option<Poster>,
    listener: Option<Listener>,
    deduplicates_for: Duration,
}

impl SignedWebhook {
    /// The channel that `config` describes, which needs at least one direction.
    pub fn from_config(config: &SignedWebhookConfig) -> Result<Self, InvalidSetting> {
        let key = config.secret.as_ref().and_then(Key::parse).ok_or(InvalidSetting {
            key: "secret",
            expected: "whsec_ and then at least 24 bytes in base64",
        })?;
        let url = config.url.as_deref().map(|url| setting::http_url("url", url)).transpose()?;
        let path = config.path.clone().map(|path| setting::path("path", path)).transpose()?;
        if url.is_none() && path.is_none() {
            return Err(InvalidSetting { key: "url", expected: "a URL, unless path is set" });
        }
        Ok(Self {
            poster: url.map(|url| Poster::new(url, key.clone())),
            listener: path.map(|path| Listener::new(path, key)),
            deduplicates_for: Duration::from_secs(config.dedupe_seconds.into()),
        })
    }
}

impl fmt::Debug for SignedWebhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignedWebhook").finish_non_exhaustive()
    }
}

#[async_trait]
impl Channel for SignedWebhook {
    fn info(&self) -> ChannelInfo {
        let mut info = ChannelInfo::new("webhook", Format::new(Markup::Source, MAX_UNITS));
        info.deduplicates_for = self.deduplicates_for;
        info
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        match &self.poster {
            Some(poster) => poster.post(message).await,
            None => Err(SendError::Permanent("the webhook channel has no url to post to".into())),
        }
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        self.listener.as_ref().map(|listener| listener as _)
    }
}
