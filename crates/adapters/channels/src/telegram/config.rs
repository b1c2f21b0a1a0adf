//! A bot's settings, and their checks.

use cheliped_types::Token;
use serde::Deserialize;

use super::api::PUBLIC_ROOT;
use super::webhook::Endpoint;
use crate::setting::{self, InvalidSetting};

/// The adapter's keys in `channels.telegram`, or in one of its accounts.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TelegramConfig {
    /// The token from BotFather. Required.
    pub bot_token: Option<Token>,
    /// The Bot API server, without `/bot<token>`. The default is Telegram's own.
    pub api_root: Option<String>,
    /// The URL of an HTTP or SOCKS5 proxy, which may hold a password.
    pub proxy: Option<Token>,
    /// Whether links get a preview. By default they do.
    pub link_preview: Option<bool>,
    /// The public address that Telegram should post updates to. Without one, the bot polls.
    pub webhook_url: Option<String>,
    /// What Telegram proves itself with. Required with `webhook_url`.
    pub webhook_secret: Option<Token>,
    /// Where the gateway takes those posts. The default is `/telegram-webhook`.
    pub webhook_path: Option<String>,
}

impl TelegramConfig {
    pub(super) fn token(&self) -> Result<&str, InvalidSetting> {
        let token = self.bot_token.as_ref().map(Token::expose).filter(|it| !it.trim().is_empty());
        token.ok_or(InvalidSetting { key: "botToken", expected: "the token from BotFather" })
    }

    pub(super) fn root(&self) -> Result<String, InvalidSetting> {
        let root = setting::http_url("apiRoot", self.api_root.as_deref().unwrap_or(PUBLIC_ROOT))?;
        if root.path().split('/').any(|part| part.starts_with("bot") && part.contains(':')) {
            return Err(InvalidSetting { key: "apiRoot", expected: "a URL without /bot<token>" });
        }
        Ok(root.into())
    }

    pub(super) fn endpoint(&self) -> Result<Option<Endpoint>, InvalidSetting> {
        let Some(url) = &self.webhook_url else { return Ok(None) };
        let url = setting::http_url("webhookUrl", url)?;
        let secret = self.webhook_secret.clone().filter(is_allowed).ok_or(InvalidSetting {
            key: "webhookSecret",
            expected: "1 to 256 letters, digits, - and _",
        })?;
        let path = self.webhook_path.as_deref().unwrap_or("/telegram-webhook");
        Ok(Some(Endpoint { url, secret, path: setting::path("webhookPath", path.into())? }))
    }
}

fn is_allowed(secret: &Token) -> bool {
    let secret = secret.expose();
    (1..=256).contains(&secret.len())
        && secret.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}
