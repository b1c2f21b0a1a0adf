//! A Telegram bot, over the Bot API.

mod address;
mod api;
mod config;
mod content;
mod error;
mod menu;
mod message;
mod receive;
mod rich;
mod send;
mod target;
mod update;
mod webhook;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{
    Channel, ChannelInfo, Editor, Format, Inbound, InvalidTarget, Markup, Outgoing, Reactions,
    SendError, Target, Typing,
};
use cheliped_http::LazyClient;

use self::api::{Api, PUBLIC_ROOT};
pub use self::config::TelegramConfig;
use self::webhook::Hook;
use crate::InvalidSetting;

/// A little under the 4096 UTF-16 units that a message holds.
const MAX_UNITS: usize = 4000;
/// A bot may send about thirty messages a second.
const PACE: Duration = Duration::from_millis(35);

/// One Telegram bot. It receives by long polling, unless it is configured with a webhook.
pub struct Telegram {
    api: Arc<Api>,
    link_preview: bool,
    hook: Option<Hook>,
}

impl Telegram {
    /// The bot with `token`, which BotFather gives out. Nothing is sent until it is used.
    pub fn new(token: impl AsRef<str>) -> Self {
        let api = Api::new(PUBLIC_ROOT.into(), token.as_ref(), LazyClient::default());
        Self { api: Arc::new(api), link_preview: true, hook: None }
    }

    /// The bot that `config` describes.
    pub fn from_config(config: &TelegramConfig) -> Result<Self, InvalidSetting> {
        let api = Arc::new(Api::new(
            config.root()?,
            config.token()?,
            crate::setting::client(config.proxy.as_ref())?,
        ));
        let hook = config.endpoint()?.map(|endpoint| Hook::new(api.clone(), endpoint));
        Ok(Self { api, link_preview: config.link_preview.unwrap_or(true), hook })
    }
}

impl fmt::Debug for Telegram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telegram").finish_non_exhaustive()
    }
}

#[async_trait]
impl Channel for Telegram {
    fn info(&self) -> ChannelInfo {
        let mut info = ChannelInfo::new("telegram", Format::new(Markup::Html, MAX_UNITS));
        info.pace = PACE;
        info.debounce = Duration::from_millis(300);
        info.previews = true;
        info.max_caption_units = 1024;
        info
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.post(message).await
    }

    fn target(&self, to: &str) -> Result<Target, InvalidTarget> {
        to.parse::<target::Destination>().map(Target::from)
    }

    fn is_direct(&self, to: &str) -> bool {
        to.parse::<u64>().is_ok()
    }

    fn is_ready(&self) -> bool {
        !self.api.is_rejected()
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }

    fn typing(&self) -> Option<&dyn Typing> {
        Some(self)
    }

    fn editor(&self) -> Option<&dyn Editor> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(self)
    }
}
