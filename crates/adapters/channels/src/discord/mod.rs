//! Discord, through its gateway and its REST API.

mod api;
mod config;
mod content;
mod event;
mod gateway;
mod interaction;
mod send;
mod session;
mod text;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Channel, ChannelInfo, Editor, Format, Inbound, InboundError, Inbox, IncomingFile,
    InvalidTarget, Markup, Outgoing, Reactions, SendError, Target, Typing,
};
use cheliped_types::Token;
use futures::future::join;
use reqwest::Method;

use self::api::{Api, Entity};
pub use self::config::{DiscordConfig, DiscordIntents};
use crate::credential::{Credential, required};
use crate::setting::{self, InvalidSetting};
use crate::turns::Turns;

const API_ROOT: &str = "https://discord.com/api/v10";
const MAX_UNITS: usize = 2000;

const GUILDS: u32 = 1 << 0;
const GUILD_MESSAGES: u32 = 1 << 9;
const DIRECT_MESSAGES: u32 = 1 << 12;
const MESSAGE_CONTENT: u32 = 1 << 15;

/// One Discord bot.
///
/// ```
/// let discord = cheliped_channels::Discord::new("bot-token");
/// ```
#[derive(Debug)]
pub struct Discord {
    api: Api,
    intents: u32,
    max_lines: usize,
    suppress_embeds: bool,
    turns: Turns,
}

impl Discord {
    /// The bot that `token` belongs to. Nothing is connected until it is used.
    pub fn new(token: impl AsRef<str>) -> Self {
        let token = token.as_ref();
        let token = Token::new(token.strip_prefix("Bot ").unwrap_or(token));
        Self {
            api: Api::new(API_ROOT.into(), Credential::new("token", token)),
            intents: GUILDS | GUILD_MESSAGES | DIRECT_MESSAGES | MESSAGE_CONTENT,
            max_lines: 17,
            suppress_embeds: true,
            turns: Turns::default(),
        }
    }

    /// The account that `config` describes.
    pub fn from_config(config: &DiscordConfig) -> Result<Self, InvalidSetting> {
        let mut discord = Self::new(required("token", config.token.as_ref())?.expose());
        let root = setting::http_url("apiRoot", config.api_root.as_deref().unwrap_or(API_ROOT))?;
        discord.api.root = root.as_str().trim_end_matches('/').into();
        discord.api.http = setting::client(config.proxy.as_ref())?;
        discord.suppress_embeds = config.suppress_embeds.unwrap_or(discord.suppress_embeds);
        discord.max_lines = config.max_lines_per_message.unwrap_or(discord.max_lines);
        if discord.max_lines == 0 {
            return Err(InvalidSetting { key: "maxLinesPerMessage", expected: "at least 1" });
        }
        if config.intents.message_content == Some(false) {
            discord.intents &= !MESSAGE_CONTENT;
        }
        Ok(discord)
    }
}

#[async_trait]
impl Channel for Discord {
    fn info(&self) -> ChannelInfo {
        let format = Format::new(Markup::Markdown, MAX_UNITS).max_lines(self.max_lines);
        let mut info = ChannelInfo::new("discord", format);
        // A bot may make fifty requests a second.
        info.pace = Duration::from_millis(20);
        // Discord promises "a few minutes", of which this is the least.
        info.deduplicates_for = Duration::from_secs(120);
        info.max_caption_units = MAX_UNITS;
        info
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.deliver(message).await
    }

    fn target(&self, to: &str) -> Result<Target, InvalidTarget> {
        Ok(send::recipient(to)?.target())
    }

    fn direct_chat(&self, sender: &str) -> String {
        format!("user:{sender}")
    }

    fn is_ready(&self) -> bool {
        self.api.token.is_good()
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

#[async_trait]
impl Inbound for Discord {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        let me: Entity = match self.api.call(Method::GET, "users/@me", None).await {
            Ok(me) => me,
            Err(failure) => return self.api.token.explain(failure),
        };
        let listen = async {
            loop {
                if let Err(error) = gateway::run(self, &me.id, inbox).await {
                    break error;
                }
            }
        };
        tokio::select! {
            (error, ()) = join(listen, self.publish_commands(inbox)) => error,
            refusal = self.api.token.refusal() => refusal,
        }
    }

    async fn probe(&self) -> Option<Result<(), InboundError>> {
        let me = self.api.call::<Entity>(Method::GET, "users/@me", None).await;
        Some(me.map(drop).map_err(|failure| self.api.token.explain(failure)))
    }

    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        self.api.download(&file.locator, max_bytes).await
    }
}
