//! When a conversation expires.

use std::time::Duration;

use cheliped_types::{ChatType, Timestamp, is_default, record, words};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};

use crate::{SessionConfig, SessionEntry, SessionKey};

const DEFAULT_HOUR: i8 = 4;

record! {
    /// When a conversation expires.
    #[derive(Default)]
    pub struct ResetPolicy {} optional {
        /// The default is `daily`.
        mode: Option<ResetMode>,
        /// The local hour of a daily reset, from 0 to 23. The default is 4.
        #[serde(deserialize_with = "hour")]
        at_hour: Option<i8>,
        /// How long nobody may write. It applies in daily mode too.
        idle_minutes: Option<u32>,
    }

    /// Changes to the general reset policy, for each kind of chat.
    #[derive(Default)]
    pub struct ResetByType {} optional {
        /// For direct messages.
        #[serde(alias = "dm")]
        direct: Option<ResetPolicy>,
        /// For groups and rooms.
        group: Option<ResetPolicy>,
        /// For threads and topics.
        thread: Option<ResetPolicy>,
    }
}

words! {
    /// What makes a conversation expire.
    pub enum ResetMode {
        /// Nothing.
        None = "none",
        /// An hour of the day, or idleness.
        Daily = "daily",
        /// Idleness alone.
        Idle = "idle",
    }
}

fn hour<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i8>, D::Error> {
    match Option::deserialize(input)? {
        hour @ (None | Some(0..24)) => Ok(hour),
        Some(_) => Err(serde::de::Error::custom("expected an hour from 0 to 23")),
    }
}

impl SessionConfig {
    /// Whether the session's next message from a person starts a new conversation.
    pub fn is_stale(&self, key: &SessionKey, entry: &SessionEntry, now: Timestamp) -> bool {
        let Some(policy) = self.reset_policy(key, entry) else { return false };
        let last = entry.last_interaction_at.unwrap_or(entry.session_started_at);
        let idle = policy.idle_minutes.filter(|&minutes| minutes > 0);
        let idle = idle.is_some_and(|minutes| now > last + Duration::from_mins(minutes.into()));
        match policy.mode.unwrap_or(ResetMode::Daily) {
            ResetMode::None => false,
            ResetMode::Idle => idle,
            ResetMode::Daily => {
                let reset = latest(policy.at_hour.unwrap_or(DEFAULT_HOUR), now, &self.time_zone);
                idle || reset.is_some_and(|reset| entry.session_started_at < reset)
            }
        }
    }

    fn reset_policy(&self, key: &SessionKey, entry: &SessionEntry) -> Option<ResetPolicy> {
        // The application decides when a user starts another conversation.
        if entry.conversation.is_some() {
            return None;
        }
        if let Some(policy) = entry.channel(key).and_then(|name| self.reset_by_channel.get(name)) {
            return Some(policy.clone());
        }
        let by_type = match entry.chat_type.or(key.chat_type()).unwrap_or_default() {
            _ if key.is_thread() => &self.reset_by_type.thread,
            ChatType::Direct => &self.reset_by_type.direct,
            _ => &self.reset_by_type.group,
        };
        let (Some(over), Some(base)) = (by_type, &self.reset) else {
            return by_type.as_ref().or(self.reset.as_ref()).cloned();
        };
        Some(ResetPolicy {
            mode: over.mode.or(base.mode),
            at_hour: over.at_hour.or(base.at_hour),
            idle_minutes: over.idle_minutes.or(base.idle_minutes),
        })
    }
}

/// The last time, up to `now`, that clocks in `zone` reached `hour`.
fn latest(hour: i8, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let today = zone.to_datetime(jiff::Timestamp::from_millisecond(now.as_millis()).ok()?).date();
    let time = jiff::civil::Time::new(hour, 0, 0, 0).ok()?;
    [today, today.yesterday().ok()?]
        .into_iter()
        .filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok())
        .map(|instant| Timestamp::from_millis(instant.as_millisecond()))
        .find(|&instant| instant <= now)
}
