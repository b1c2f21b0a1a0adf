//! `cron` in the configuration.

use std::time::Duration;

use cheliped_types::{ParseError, Token, is_default, text};
use serde::{Deserialize, Serialize};

use crate::CronAlertMode;

record! {
    /// The settings of a [`Scheduler`](crate::Scheduler).
    #[derive(Default)]
    pub struct CronConfig {} optional {
        /// Whether jobs run on their schedules. The default is yes. Runs by hand work either way.
        enabled: Option<bool>,
        /// The most runs at once on this node. The default is 8.
        max_concurrent_runs: Option<usize>,
        /// How long a runner should keep the session of an isolated run.
        session_retention: Retention,
        /// Records as missed the slots of recurring jobs that fell due before the start.
        skip_missed_jobs: bool,
        /// The alert settings that jobs inherit.
        failure_alert: Option<AlertConfig>,
        /// The bearer token of webhook requests.
        webhook_token: Option<Token>,
        /// Which private addresses webhooks may have.
        webhook_ssrf_policy: SsrfPolicy,
    }

    /// When failures are reported, and to whom, unless a job says otherwise.
    #[derive(Default)]
    pub struct AlertConfig {} optional {
        /// Whether jobs without settings of their own are reported. The default is yes.
        enabled: Option<bool>,
        /// After how many failures in a row. The default is 2.
        after: Option<u32>,
        /// The least time between two alerts about one job. The default is an hour.
        cooldown_ms: Option<u64>,
        /// Whether skipped runs are reported too.
        include_skipped: bool,
        /// Whether to a chat or a webhook.
        mode: Option<CronAlertMode>,
        /// The channel.
        channel: Option<String>,
        /// The recipient, or the webhook's URL.
        to: Option<String>,
        /// Which of our accounts on the channel.
        account_id: Option<String>,
    }

    /// Which private addresses webhooks may have.
    #[derive(Default)]
    pub struct SsrfPolicy {} optional {
        /// The hosts that may be private, by name or address.
        allowed_hostnames: Vec<String>,
    }
}

impl CronConfig {
    /// Whether jobs run on their schedules.
    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    /// The most runs at once on this node.
    pub(crate) fn capacity(&self) -> usize {
        self.max_concurrent_runs.unwrap_or(8).max(1)
    }
}

/// How long the session of an isolated run is kept: a duration, or `false` or zero for ever. The
/// default is a day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Retention(Option<Duration>);

impl Retention {
    /// The time; `None` is for ever.
    pub fn duration(self) -> Option<Duration> {
        self.0
    }
}

impl Default for Retention {
    fn default() -> Self {
        Duration::from_hours(24).into()
    }
}

impl From<Duration> for Retention {
    fn from(time: Duration) -> Self {
        Self((!time.is_zero()).then_some(time))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a duration such as 24h, or false")]
enum Written {
    Switch(bool),
    Text(String),
}

impl TryFrom<Written> for Retention {
    type Error = ParseError;

    fn try_from(written: Written) -> Result<Self, ParseError> {
        match written {
            Written::Switch(false) => Ok(Self(None)),
            Written::Switch(true) => Ok(Self::default()),
            Written::Text(time) => text::duration(&time, Duration::from_hours(1)).map(Self::from),
        }
    }
}

impl From<Retention> for Written {
    fn from(retention: Retention) -> Self {
        retention
            .0
            .map_or(Self::Switch(false), |time| Self::Text(format!("{}ms", time.as_millis())))
    }
}
