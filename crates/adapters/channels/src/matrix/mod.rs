//! Matrix, through a homeserver's client API. There is no end-to-end encryption.

mod api;
mod direct;
mod event;
mod invitation;
mod media;
mod place;
mod receive;
mod send;
mod timeline;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Channel, ChannelInfo, Editor, Format, Inbound, InboundError, Inbox, IncomingFile,
    InvalidTarget, Markup, Outgoing, Reactions, SendError, Target, Typing,
};
use cheliped_types::Token;
use serde::Deserialize;
use tokio::sync::Mutex;

use self::api::Api;
pub use self::invitation::AutoJoin;
use crate::credential::{Credential, required};
use crate::setting::{self, InvalidSetting};

/// An event has room for 64 KiB, which holds this much both as Markdown and as HTML.
const MAX_UNITS: usize = 4000;

/// The settings of one [`Matrix`] account.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MatrixConfig {
    /// The address of the homeserver's client API, such as `https://matrix.example.org`. Required.
    pub homeserver: Option<String>,
    /// The access token of the bot's user. Required.
    pub access_token: Option<Token>,
    /// An HTTP or SOCKS5 proxy. Its address may hold a password.
    pub proxy: Option<Token>,
    /// Which invitations are accepted. By default the access policy decides.
    pub auto_join: Option<AutoJoin>,
    /// The ids or aliases of the rooms for [`AutoJoin::Allowlist`]. `*` is any room.
    pub auto_join_allowlist: Vec<String>,
}

/// One user on a Matrix homeserver.
///
/// ```
/// let matrix = cheliped_channels::Matrix::new("https://matrix.example.org", "access-token")?;
/// # Ok::<(), cheliped_channels::InvalidSetting>(())
/// ```
#[derive(Debug)]
pub struct Matrix {
    api: Api,
    /// The rooms whose invitations are accepted, unless the access policy decides.
    joinable: Option<Vec<String>>,
    /// Held while the list of direct chats is changed, which the server replaces as a whole.
    listing: Mutex<()>,
}

impl Matrix {
    /// The user that `access_token` belongs to. Nothing is connected until it is used.
    ///
    /// # Errors
    ///
    /// Fails if `homeserver` is no HTTP address, or the token is empty.
    pub fn new(homeserver: &str, access_token: &str) -> Result<Self, InvalidSetting> {
        let (homeserver, access_token) = (Some(homeserver.into()), Some(Token::new(access_token)));
        Self::from_config(&MatrixConfig { homeserver, access_token, ..MatrixConfig::default() })
    }

    /// The account that `config` describes.
    pub fn from_config(config: &MatrixConfig) -> Result<Self, InvalidSetting> {
        let root =
            setting::http_url("homeserver", config.homeserver.as_deref().unwrap_or_default())?;
        let token =
            Credential::new("accessToken", required("accessToken", config.access_token.as_ref())?);
        let api = Api::new(root, token, setting::client(config.proxy.as_ref())?);
        let joinable = config.auto_join.map(|mode| match mode {
            AutoJoin::Off => Vec::new(),
            AutoJoin::Allowlist => config.auto_join_allowlist.clone(),
            AutoJoin::Always => vec!["*".into()],
        });
        Ok(Self { api, joinable, listing: Mutex::default() })
    }
}

#[async_trait]
impl Channel for Matrix {
    fn info(&self) -> ChannelInfo {
        let mut info = ChannelInfo::new("matrix", Format::new(Markup::Markdown, MAX_UNITS));
        // The protocol names no time. Synapse keeps a transaction's id for a day, and others for less.
        info.deduplicates_for = Duration::from_mins(30);
        info.max_caption_units = MAX_UNITS;
        info
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.deliver(message).await
    }

    fn target(&self, to: &str) -> Result<Target, InvalidTarget> {
        place::target(to)
    }

    fn is_direct(&self, to: &str) -> bool {
        to.starts_with('@')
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
impl Inbound for Matrix {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        if let Err(failure) = self.api.who_am_i().await {
            return self.api.token.explain(failure);
        }
        tokio::select! {
            Err(error) = self.listen(inbox) => error,
            refusal = self.api.token.refusal() => refusal,
        }
    }

    async fn probe(&self) -> Option<Result<(), InboundError>> {
        Some(self.api.who_am_i().await.map(drop).map_err(|failure| self.api.token.explain(failure)))
    }

    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        self.api.download(&file.locator, max_bytes).await
    }
}
