//! Slack, through its Web API and either Socket Mode or signed HTTP events.

mod api;
mod blocks;
mod config;
mod event;
mod files;
mod interaction;
mod send;
mod signed;
mod socket_mode;
mod text;

use std::convert::Infallible;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Channel, ChannelInfo, Editor, Format, Inbound, InboundError, Inbox, IncomingFile,
    InvalidTarget, Markup, Outgoing, Reactions, SendError, Target, Webhook,
};
use cheliped_types::Token;
use tokio::sync::OnceCell;

use self::api::{Api, Identity};
pub use self::config::{SlackConfig, SlackMode};
use crate::credential::{Credential, required};
use crate::setting::{self, InvalidSetting};
use crate::turns::Turns;

const API_ROOT: &str = "https://slack.com/api";

/// One Slack app in one workspace.
///
/// ```
/// let slack = cheliped_channels::Slack::new("xoxb-bot-token", "xapp-app-token");
/// ```
#[derive(Debug)]
pub struct Slack {
    api: Api,
    events: Events,
    unfurl_links: bool,
    unfurl_media: bool,
    me: OnceCell<Identity>,
    turns: Turns,
}

#[derive(Debug)]
enum Events {
    Socket(Credential),
    Http { secret: Token, path: String },
}

impl Slack {
    /// An account in Socket Mode. Nothing is connected until it is used.
    pub fn new(bot_token: impl AsRef<str>, app_token: impl AsRef<str>) -> Self {
        let events = Events::Socket(Credential::new("appToken", Token::new(app_token.as_ref())));
        Self::with(API_ROOT, Token::new(bot_token.as_ref()), events)
    }

    /// The account that `config` describes.
    pub fn from_config(config: &SlackConfig) -> Result<Self, InvalidSetting> {
        let bot = required("botToken", config.bot_token.as_ref())?;
        let root = setting::http_url("apiRoot", config.api_root.as_deref().unwrap_or(API_ROOT))?;
        let path = config.webhook_path.as_deref().unwrap_or("/slack/events");
        let events = match config.mode {
            SlackMode::Socket => {
                let token = required("appToken", config.app_token.as_ref())?;
                Events::Socket(Credential::new("appToken", token))
            }
            SlackMode::Http => Events::Http {
                secret: required("signingSecret", config.signing_secret.as_ref())?,
                path: setting::path("webhookPath", path.into())?,
            },
        };
        Ok(Self {
            unfurl_links: config.unfurl_links,
            unfurl_media: config.unfurl_media.unwrap_or(true),
            ..Self::with(root.as_str().trim_end_matches('/'), bot, events)
        })
    }

    fn with(api_root: &str, bot: Token, events: Events) -> Self {
        Self {
            api: Api::new(api_root.into(), Credential::new("botToken", bot)),
            events,
            unfurl_links: false,
            unfurl_media: true,
            me: OnceCell::new(),
            turns: Turns::default(),
        }
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, InboundError> {
        match &self.events {
            Events::Socket(app) => socket_mode::run(self, app, inbox).await,
            Events::Http { .. } => {
                inbox.connected();
                std::future::pending().await
            }
        }
    }
}

#[async_trait]
impl Channel for Slack {
    fn info(&self) -> ChannelInfo {
        let mut info = ChannelInfo::new("slack", Format::new(Markup::Mrkdwn, text::MAX_UNITS));
        info.previews = true;
        info.max_caption_units = text::MAX_UNITS;
        info
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.deliver(message).await
    }

    fn target(&self, to: &str) -> Result<Target, InvalidTarget> {
        Ok(send::recipient(to)?.target())
    }

    fn is_ready(&self) -> bool {
        self.api.bot.is_good()
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }

    fn editor(&self) -> Option<&dyn Editor> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(self)
    }
}

#[async_trait]
impl Inbound for Slack {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        match self.api.identity().await {
            // A token's identity never changes, so an earlier one may stay.
            Ok(me) => drop(self.me.set(me)),
            Err(error) => return self.api.bot.explain(error),
        }
        tokio::select! {
            Err(error) = self.listen(inbox) => error,
            refusal = self.api.bot.refusal() => refusal,
        }
    }

    async fn probe(&self) -> Option<Result<(), InboundError>> {
        Some(match (self.api.identity().await, &self.events) {
            (Err(error), _) => Err(self.api.bot.explain(error)),
            // Slack sends no events to an address that nobody opens.
            (Ok(_), Events::Socket(app)) => self.api.socket_url(app).await.map(drop),
            (Ok(_), Events::Http { .. }) => Ok(()),
        })
    }

    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        self.api.download(file, max_bytes).await
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        matches!(self.events, Events::Http { .. }).then_some(self)
    }
}
