//! The accounts that messages can go out by, and which chat a request means.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_protocol::{Route, is_default, record, text};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{AccountConfig, Channel, ChannelInfo, Format, Gate, InvalidTarget, StreamingMode};

/// A [`Channel`] with its name and its settings. Any channel converts to one with the defaults.
pub struct Account {
    channel: Box<dyn Channel>,
    info: ChannelInfo,
    id: String,
    config: AccountConfig,
    /// When its next call may be made. Everything that calls the platform shares this.
    next_call: Mutex<Option<Instant>>,
}

impl<C: Channel> From<C> for Account {
    fn from(channel: C) -> Self {
        Self::new(channel, "default", AccountConfig::default())
    }
}

impl Account {
    /// The account `id` of its platform.
    pub fn new(channel: impl Channel, id: &str, config: AccountConfig) -> Self {
        Self {
            info: channel.info(),
            channel: Box::new(channel),
            id: id.trim().to_lowercase(),
            config,
            next_call: Mutex::default(),
        }
    }

    /// Its channel.
    pub fn channel(&self) -> &dyn Channel {
        self.channel.as_ref()
    }

    /// What its platform is and takes.
    pub fn info(&self) -> &ChannelInfo {
        &self.info
    }

    /// Its id among the platform's accounts.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// `<channel>/<id>`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.info.id, self.id)
    }

    /// Its settings.
    pub fn config(&self) -> &AccountConfig {
        &self.config
    }

    /// The route to the chat `to`, as people write it, by this account.
    pub fn route(&self, to: &str, thread_id: Option<String>) -> Result<Route, RouteError> {
        let bare = to
            .split_once(':')
            .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(&self.info.id))
            .map_or(to, |(_, rest)| rest)
            .trim();
        let target = if bare.is_empty() {
            Err(InvalidTarget::expected("a chat"))
        } else {
            self.channel.target(bare)
        };
        let target = target
            .map_err(|cause| RouteError::InvalidTarget { to: text::preview(to, 80), cause })?;
        Ok(Route::new(&self.info.id)
            .account_id(self.id.clone())
            .to(target.to)
            .thread_id(thread_id.or(target.thread_id)))
    }

    /// The route to the person that `entry` of an allowlist names, if that is one of this channel's.
    pub fn direct_route(&self, entry: &str) -> Option<Route> {
        let no_groups = Default::default();
        let id = Gate::new(&self.info.id, &self.config, &no_groups).bare(entry);
        let is_person = !id.contains([':', '*']) && !id.starts_with('-');
        self.route(&self.channel.direct_chat(id), None).ok().filter(|_| is_person)
    }

    pub(crate) fn format(&self) -> Format {
        let (config, own) = (&self.config, self.info.format);
        Format::new(own.markup, own.max_units.min(config.text_chunk_limit.unwrap_or(usize::MAX)))
            .max_lines(config.max_lines_per_message.or(own.max_lines))
            .tables(config.markdown.tables.unwrap_or(own.tables))
            .chunk_mode(config.streaming.chunk_mode.unwrap_or(own.chunk_mode))
    }

    pub(crate) fn previews(&self) -> bool {
        self.config.streaming.mode.map_or(self.info.previews, |mode| mode != StreamingMode::Off)
    }

    /// Takes the next call, or says how long it is until one may be made.
    pub(crate) fn take_call(&self) -> Result<(), Duration> {
        let (mut next_call, now) = (self.next_call.lock(), Instant::now());
        if let Some(later) = next_call.filter(|&at| at > now) {
            return Err(later - now);
        }
        *next_call = Some(now + self.info.pace);
        Ok(())
    }

    pub(crate) fn pause(&self, wait: Duration) {
        let mut next_call = self.next_call.lock();
        *next_call = (*next_call).max(Some(Instant::now() + wait.min(Duration::from_hours(1))));
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}

record! {
    /// Where a caller wants a message to go. What it leaves open is filled in.
    #[derive(Default)]
    pub struct Address {} optional {
        /// The channel. The default is the one that `to` starts with, else the last, else the only one.
        channel: Option<String>,
        /// The chat. The default is the last one on that channel, else the account's `defaultTo`.
        to: Option<String>,
        /// The account. The default is the last chat's if that is meant, else the channel's first.
        account_id: Option<String>,
        /// The thread. The default is the last chat's if that is meant, else none.
        thread_id: Option<String>,
    }
}

/// Why an [`Address`] names no chat.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RouteError {
    /// It names no channel, and there is not exactly one.
    #[error("name a channel to deliver by; the running ones are: [{0}]")]
    NoChannel(String),
    /// No such channel or account is running.
    #[error("{0:?} is not a running channel or account")]
    UnknownChannel(String),
    /// The recipient's prefix names another channel.
    #[error("the recipient belongs to {prefix}, and the channel is {channel}")]
    #[non_exhaustive]
    Mismatch {
        /// The channel that the recipient starts with.
        prefix: String,
        /// The channel that the address names.
        channel: String,
    },
    /// It names no recipient, and there is none to fall back on.
    #[error("name a recipient on {0}, or set channels.{0}.defaultTo")]
    NoTarget(String),
    /// The channel cannot read the recipient.
    #[error("{to:?} is not a recipient: {cause}")]
    #[non_exhaustive]
    InvalidTarget {
        /// The start of the recipient.
        to: String,
        /// What the channel takes.
        cause: InvalidTarget,
    },
}

impl RouteError {
    /// The protocol's word for it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoChannel(_) => "channel_resolved_to_internal",
            Self::UnknownChannel(_) => "unknown_channel",
            Self::NoTarget(_) => "no_delivery_target",
            Self::Mismatch { .. } | Self::InvalidTarget { .. } => "invalid_delivery_target",
        }
    }
}

/// All accounts. The first of each channel is its default one.
#[derive(Debug, Clone, Default)]
pub struct Accounts(Vec<Arc<Account>>);

impl Accounts {
    pub(crate) fn add(&mut self, account: Account) {
        self.0.retain(|old| old.name() != account.name());
        self.0.push(Arc::new(account));
    }

    /// Each of them, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.0.iter()
    }

    /// The account `id` of `channel`, or its default one.
    pub fn find(&self, channel: &str, id: Option<&str>) -> Option<&Arc<Account>> {
        self.iter().find(|account| {
            account.info.id.eq_ignore_ascii_case(channel)
                && id.is_none_or(|id| account.id.eq_ignore_ascii_case(id))
        })
    }

    /// The channels, each once.
    pub fn channels(&self) -> Vec<&str> {
        let is_default = |account: &&Arc<Account>| {
            self.find(&account.info.id, None).is_some_and(|first| Arc::ptr_eq(first, account))
        };
        self.iter().filter(is_default).map(|account| account.info.id.as_str()).collect()
    }

    /// The chat that `address` means, in a conversation whose `last` chat that is.
    pub fn resolve(&self, address: &Address, last: Option<&Route>) -> Result<Route, RouteError> {
        let channels = self.channels();
        let prefix = address
            .to
            .as_deref()
            .and_then(|to| to.split_once(':'))
            .map(|(prefix, _)| prefix.to_lowercase());
        let prefix = prefix.filter(|prefix| {
            channels.contains(&prefix.as_str())
                || ["telegram", "slack", "discord"].contains(&prefix.as_str())
        });
        let named = address
            .channel
            .as_deref()
            .map(str::to_lowercase)
            .filter(|name| name != "last" && name != "webchat");
        let channel = match (named, prefix, last, channels.as_slice()) {
            (Some(named), Some(prefix), ..) if named != prefix => {
                return Err(RouteError::Mismatch { prefix, channel: named });
            }
            (Some(channel), ..) | (_, Some(channel), ..) => channel,
            (.., Some(last), _) => last.channel.clone(),
            (.., [only]) => (*only).into(),
            _ => return Err(RouteError::NoChannel(channels.join(", "))),
        };
        let is_same_account = |last: &&Route| {
            address.account_id.is_none()
                || last.account_id.is_none()
                || last.account_id == address.account_id
        };
        let last = last
            .filter(|last| address.to.is_none() && last.channel == channel && last.to.is_some())
            .filter(is_same_account);
        let id = address.account_id.as_deref().or(last.and_then(|last| last.account_id.as_deref()));
        let unknown = || {
            RouteError::UnknownChannel(text::preview(
                &id.map_or(channel.clone(), |id| format!("{channel}/{id}")),
                80,
            ))
        };
        let account = self.find(&channel, id).ok_or_else(unknown)?;
        let to = address
            .to
            .as_ref()
            .or(last.and_then(|last| last.to.as_ref()))
            .or(account.config.default_to.as_ref());
        let thread = address.thread_id.clone().or(last.and_then(|last| last.thread_id.clone()));
        account.route(to.ok_or(RouteError::NoTarget(channel.clone()))?, thread)
    }
}
