//! Which account and chat a request means.

use std::sync::Arc;

use cheliped_types::{Route, is_default, record, text};

use crate::{Account, InvalidTarget};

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
            account.info().id.eq_ignore_ascii_case(channel)
                && id.is_none_or(|id| account.id().eq_ignore_ascii_case(id))
        })
    }

    /// The channels, each once.
    pub fn channels(&self) -> Vec<&str> {
        let is_default = |account: &&Arc<Account>| {
            self.find(&account.info().id, None).is_some_and(|first| Arc::ptr_eq(first, account))
        };
        self.iter().filter(is_default).map(|account| account.info().id.as_str()).collect()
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
            .or(account.config().default_to.as_ref());
        let thread = address.thread_id.clone().or(last.and_then(|last| last.thread_id.clone()));
        account.route(to.ok_or(RouteError::NoTarget(channel.clone()))?, thread)
    }
}
