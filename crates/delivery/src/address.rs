//! Which account and chat a request means.

use cheliped_store::digest::digest;
use cheliped_types::{Route, is_default, record};

use crate::InvalidTarget;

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
    /// The address names no channel, and there is not exactly one.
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
    /// The address names no recipient, and there is none to fall back on.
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
    /// The wire protocol's code for this error.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoChannel(_) => "channel_resolved_to_internal",
            Self::UnknownChannel(_) => "unknown_channel",
            Self::NoTarget(_) => "no_delivery_target",
            Self::Mismatch { .. } | Self::InvalidTarget { .. } => "invalid_delivery_target",
        }
    }
}

/// The key under which records about the chat at `route` are stored: a digest of its channel,
/// account, recipient and thread.
pub fn chat_key(route: &Route) -> String {
    let [account, to, thread] = [&route.account_id, &route.to, &route.thread_id]
        .map(|part| part.as_deref().unwrap_or_default());
    digest(&[&route.channel, account, to, thread], 16)
}
