//! Where a job's results and failures go.

use std::fmt;

use cheliped_types::is_default;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

params_record! {
    /// Where a job's result goes.
    pub struct CronDelivery {
        /// How the result is sent.
        mode: CronDeliveryMode,
    } optional {
        /// The channel, or `last` for the one that the job's session last used.
        channel: Option<String>,
        /// The recipient, or the webhook's URL.
        to: Option<String>,
        /// The thread or topic.
        thread_id: Option<CronThreadId>,
        /// Which of our accounts on the channel.
        account_id: Option<String>,
        /// Whether the run counts as a success though its result did not arrive.
        best_effort: Option<bool>,
        /// Where failure alerts go instead.
        failure_destination: Option<CronDestination>,
        /// A webhook that gets the result besides the chat.
        completion_destination: Option<CronDestination>,
    }

    /// A chat or a webhook.
    #[derive(Default)]
    pub struct CronDestination {} optional {
        /// Which of the two. The default is a chat.
        mode: Option<CronAlertMode>,
        /// The channel.
        channel: Option<String>,
        /// The recipient, or the webhook's URL.
        to: Option<String>,
        /// Which of our accounts on the channel.
        account_id: Option<String>,
    }

    /// When a job's failures are reported, and to whom.
    #[derive(Default)]
    pub struct CronFailureAlert {} optional {
        /// After how many failures in a row. The default is 2.
        after: Option<u32>,
        /// The least time between two alerts. The default is an hour.
        cooldown_ms: Option<u64>,
        /// Whether skipped runs are reported too.
        include_skipped: Option<bool>,
        /// Whether to a chat or a webhook.
        mode: Option<CronAlertMode>,
        /// The channel.
        channel: Option<String>,
        /// The recipient, or the webhook's URL.
        to: Option<String>,
        /// Which of our accounts on the channel.
        account_id: Option<String>,
    }
}

/// A job's own alert settings, or `false` for no alerts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected false, or an object with any of after, cooldownMs, includeSkipped, mode, channel, to and accountId"
)]
#[non_exhaustive]
pub enum CronAlertSetting<T = CronFailureAlert> {
    /// `false` turns alerts off. `true` is refused.
    Switch(bool),
    /// Overrides the gateway's settings.
    Custom(T),
}

/// A thread or topic, as the client wrote it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a thread's id, as a string or a whole number")]
#[non_exhaustive]
pub enum CronThreadId {
    /// A number.
    Number(i64),
    /// Any other id.
    Text(String),
}

impl fmt::Display for CronThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Text(id) => id.fmt(f),
        }
    }
}

words! {
    /// How a job's result is sent.
    #[derive(JsonSchema)]
    pub enum CronDeliveryMode {
        /// Not at all.
        None = "none",
        /// To a chat.
        Announce = "announce",
        /// As a POST of the `finished` event.
        Webhook = "webhook",
    }

    /// How an alert is sent.
    #[derive(JsonSchema)]
    pub enum CronAlertMode {
        /// To a chat.
        Announce = "announce",
        /// As a POST.
        Webhook = "webhook",
    }
}
