use std::collections::BTreeMap;
use std::time::Duration;

use cheliped_types::{text, words};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};

use crate::{AgentId, KeyError, ResetByType, ResetPolicy, SendPolicy, SessionKey};

/// The `session` section of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionConfig {
    /// What the main session is called, and who shares it.
    pub scope: SessionScope,
    /// Which direct messages share a session.
    pub dm_scope: DmScope,
    /// Whether groups have sessions of their own.
    pub group_scope: GroupScope,
    /// Names for people with several ids, each id written `<channel>:<id>` or `<id>`.
    pub identity_links: BTreeMap<String, Vec<String>>,
    /// The commands that reset a session.
    pub reset_triggers: Vec<String>,
    /// When a conversation expires. Without any policy it never does.
    pub reset: Option<ResetPolicy>,
    /// Changes to `reset`, field by field, for each kind of chat.
    pub reset_by_type: ResetByType,
    /// Policies that replace both, by channel.
    pub reset_by_channel: BTreeMap<String, ResetPolicy>,
    /// Which sessions may be sent to.
    pub send_policy: SendPolicy,
    /// When the sessions of finished automation are pruned.
    pub maintenance: Maintenance,
    /// The zone in which a daily reset's hour is read. The default is UTC.
    #[serde(skip)]
    pub time_zone: TimeZone,
}

impl Default for SessionConfig {
    fn default() -> Self {
        Self {
            scope: SessionScope::default(),
            dm_scope: DmScope::default(),
            group_scope: GroupScope::default(),
            identity_links: BTreeMap::new(),
            reset_triggers: vec!["/new".into(), "/reset".into()],
            reset: None,
            reset_by_type: ResetByType::default(),
            reset_by_channel: BTreeMap::new(),
            send_policy: SendPolicy::default(),
            maintenance: Maintenance::default(),
            time_zone: TimeZone::UTC,
        }
    }
}

impl SessionConfig {
    /// The main session of `agent`.
    pub fn main_key(&self, agent: &AgentId) -> SessionKey {
        match self.scope {
            SessionScope::PerSender => SessionKey::fixed(agent, "main"),
            SessionScope::Global => SessionKey::fixed(agent, "global"),
        }
    }

    /// The session that `agent` calls `name`.
    pub fn key(&self, agent: &AgentId, name: &str) -> Result<SessionKey, KeyError> {
        if name.trim().eq_ignore_ascii_case("main") {
            return Ok(self.main_key(agent));
        }
        SessionKey::new(agent, name)
    }
}

words! {
    /// What the main session is called, and who shares it.
    #[derive(Default)]
    pub enum SessionScope {
        /// The main session is `main`, and the other scopes decide who shares it.
        #[default]
        PerSender = "per-sender",
        /// The main session is `global`, which takes the place of `main`.
        Global = "global",
    }

    /// Which direct messages share a session.
    #[derive(Default)]
    pub enum DmScope {
        /// Owners share the main session. Each guest has a session of their own.
        #[default]
        Owners = "owners",
        /// All direct messages share the main session.
        Main = "main",
        /// Each person has one session.
        PerPeer = "per-peer",
        /// Each person has one session on each channel.
        PerChannelPeer = "per-channel-peer",
        /// Each person has one session with each of our accounts.
        PerAccountChannelPeer = "per-account-channel-peer",
    }

    /// Whether groups have sessions of their own.
    #[derive(Default)]
    pub enum GroupScope {
        /// Each group has a session of its own.
        #[default]
        PerGroup = "per-group",
        /// Groups share the main session.
        Main = "main",
    }

    /// What maintenance does about a session that is due.
    #[derive(Default)]
    pub enum MaintenanceMode {
        /// Deletes it.
        #[default]
        Enforce = "enforce",
        /// Logs it.
        Warn = "warn",
    }
}

/// When [disposable](SessionKey::is_disposable) sessions are pruned. No other session ever is.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Maintenance {
    /// Whether to prune or only to report.
    pub mode: MaintenanceMode,
    /// How long after its last update a session is due. A bare number counts days.
    #[serde(deserialize_with = "days")]
    pub prune_after: Duration,
    /// Above this many unarchived sessions, the oldest disposable ones are due at once.
    pub max_entries: usize,
}

const DAY: Duration = Duration::from_hours(24);

impl Default for Maintenance {
    fn default() -> Self {
        Self { mode: MaintenanceMode::default(), prune_after: 30 * DAY, max_entries: 5000 }
    }
}

fn days<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    text::duration(&text::or_number(input)?, DAY).map_err(serde::de::Error::custom)
}
