//! One agent's heartbeat settings.

use cheliped_sessions::{AgentId, SessionKey};
use cheliped_types::Timestamp;
use jiff::tz::TimeZone;

use crate::config::HeartbeatConfig;

/// One agent's heartbeat settings. An agent whose interval is zero can still be woken.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentHeartbeat {
    /// The agent.
    pub id: AgentId,
    /// The interval, the active hours, and the settings that a runner reads.
    pub config: HeartbeatConfig,
    /// The session that ticks are about.
    pub session: SessionKey,
    /// The time zone of active hours that name none. Defaults to UTC.
    pub user_zone: TimeZone,
    /// The time zone of active hours that name `local`. Defaults to UTC.
    pub local_zone: TimeZone,
}

impl AgentHeartbeat {
    /// Creates the settings of the agent `id`, whose ticks are about `session`.
    pub fn new(id: AgentId, config: HeartbeatConfig, session: SessionKey) -> Self {
        Self { id, config, session, user_zone: TimeZone::UTC, local_zone: TimeZone::UTC }
    }

    /// Sets the user's and the host's time zone, for the active hours.
    #[must_use]
    pub fn zones(self, user: TimeZone, local: TimeZone) -> Self {
        Self { user_zone: user, local_zone: local, ..self }
    }

    /// When the active hours next begin, if there are any.
    pub(crate) fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.config.next_opening(now, &self.user_zone, &self.local_zone)
    }

    pub(crate) fn is_active(&self, now: Timestamp) -> bool {
        self.config.is_active(now, &self.user_zone, &self.local_zone)
    }
}
