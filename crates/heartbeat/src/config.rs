//! The `heartbeat` block of the configuration.

use std::time::Duration;

use cheliped_types::{Timestamp, is_default, record, text, words};
use jiff::civil::Time;
use jiff::tz::TimeZone;

const DEFAULT_INTERVAL: Duration = Duration::from_mins(30);
const MINUTES_A_DAY: u16 = 24 * 60;

record! {
    /// Heartbeat settings. The driver reads `every` and `active_hours`, and a runner the others.
    #[derive(Default)]
    pub struct HeartbeatConfig {} optional {
        /// The interval, such as `30m`, which is the default. A bare number counts minutes, and zero
        /// leaves only wakes.
        #[serde(deserialize_with = "text::or_number_or_null")]
        every: Option<String>,
        /// In the general settings, the only agent that gets ticks. The default is every agent.
        agent_id: Option<String>,
        /// What the agent is asked, in place of the default.
        prompt: Option<String>,
        /// The model, in place of the session's.
        model: Option<String>,
        /// The session whose conversation and events a beat reads. The default is the main one.
        session: Option<String>,
        /// Where alerts go: `owner`, which is the default, `last`, `none`, or a channel.
        target: Option<String>,
        /// The chat for alerts, if `target` is a channel.
        #[serde(deserialize_with = "text::or_number_or_null")]
        to: Option<String>,
        /// The channel account that sends alerts.
        account_id: Option<String>,
        /// Whether alerts may go to a direct chat. The default is to allow that.
        direct_policy: Option<DirectPolicy>,
        /// The hours in which ticks and requested wakes run. The default is always.
        active_hours: Option<ActiveHours>,
        /// How long a beat may take. The default is `agents.defaults.timeoutSeconds`, else the
        /// interval, up to ten minutes.
        timeout_seconds: Option<u64>,
        /// How many characters beside `HEARTBEAT_OK` still only say that all is well. The default is 300.
        ack_max_chars: Option<usize>,
        /// If true, the system prompt leaves out the workspace's files. Defaults to false.
        light_context: Option<bool>,
        /// If true, a beat does not see the conversation. Defaults to false.
        isolated_session: Option<bool>,
    }

    /// A part of each day, which may span midnight. Without both ends it is the whole day.
    #[derive(Default)]
    pub struct ActiveHours {} optional {
        /// The first active minute, as `HH:MM`.
        start: Option<String>,
        /// The first minute that is no longer active, up to `24:00`.
        end: Option<String>,
        /// An IANA zone, `local` for the host's, or `user`, which is the default.
        timezone: Option<String>,
    }
}

words! {
    /// Whether alerts may go to a direct chat.
    pub enum DirectPolicy {
        /// Alerts may go to a direct chat.
        Allow = "allow",
        /// Alerts never go to a direct chat.
        Block = "block",
    }
}

impl HeartbeatConfig {
    /// Returns these settings, with each unset key taken from `general`.
    #[must_use]
    pub fn over(self, general: Self) -> Self {
        macro_rules! merge {
            ($($key:ident)*) => { Self { $($key: self.$key.or(general.$key)),* } };
        }
        merge!(every agent_id prompt model session target to account_id direct_policy active_hours
            timeout_seconds ack_max_chars light_context isolated_session)
    }

    /// Returns the time between ticks, at least a second, or `None` if `every` is zero or invalid.
    pub fn interval(&self) -> Option<Duration> {
        let every =
            self.every.as_deref().map(|every| text::duration(every, Duration::from_mins(1)));
        let every = every.unwrap_or(Ok(DEFAULT_INTERVAL)).ok().filter(|every| !every.is_zero());
        every.map(|every| every.max(Duration::from_secs(1)))
    }

    /// Returns the first key whose value is invalid, and what is wrong with it.
    pub fn mistake(&self) -> Option<(&'static str, String)> {
        let every = self.every.as_deref().and_then(|every| {
            Some(("every", text::duration(every, Duration::from_mins(1)).err()?.to_string()))
        });
        let hours = self.active_hours.as_ref();
        let times = hours.iter().flat_map(|hours| {
            [("activeHours.start", &hours.start), ("activeHours.end", &hours.end)]
        });
        let mut bad =
            times.filter(|(_, time)| time.as_deref().is_some_and(|time| minute(time).is_none()));
        every.or(bad.next().map(|(key, _)| (key, "expected a time such as 08:30".into())))
    }

    /// Returns true if `now` is within the active hours, or if those are unset or invalid.
    pub fn is_active(&self, now: Timestamp, user: &TimeZone, host: &TimeZone) -> bool {
        let within = || {
            let hours = self.active_hours.as_ref()?;
            let start = minute(hours.start.as_ref()?)?;
            let end = minute(hours.end.as_ref()?)?;
            let time = hours.zone(user, host).to_datetime(instant(now)?);
            let now = u16::try_from(i16::from(time.hour()) * 60 + i16::from(time.minute())).ok()?;
            Some(if start <= end { (start..end).contains(&now) } else { now >= start || now < end })
        };
        within().unwrap_or(true)
    }

    pub(crate) fn next_opening(
        &self,
        now: Timestamp,
        user: &TimeZone,
        host: &TimeZone,
    ) -> Option<Timestamp> {
        let hours = self.active_hours.as_ref()?;
        let start = minute(hours.start.as_ref()?)? % MINUTES_A_DAY;
        let start =
            Time::new((start / 60).try_into().ok()?, (start % 60).try_into().ok()?, 0, 0).ok()?;
        let zone = hours.zone(user, host);
        let today = zone.to_datetime(instant(now)?).date();
        [today, today.tomorrow().ok()?]
            .into_iter()
            .filter_map(|day| zone.to_timestamp(day.to_datetime(start)).ok())
            .map(|time| Timestamp::from_millis(time.as_millisecond()))
            .find(|&time| time > now)
    }
}

impl ActiveHours {
    fn zone(&self, user: &TimeZone, host: &TimeZone) -> TimeZone {
        match self.timezone.as_deref().map(str::trim) {
            Some("local") => host.clone(),
            name => name.and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(|| user.clone()),
        }
    }
}

fn instant(time: Timestamp) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(time.as_millis()).ok()
}

fn minute(time: &str) -> Option<u16> {
    let (hours, minutes) = time.trim().split_once(':')?;
    let hours = hours.parse::<u8>().ok()?;
    let minutes = minutes.parse::<u8>().ok()?;
    Some(u16::from(hours) * 60 + u16::from(minutes))
        .filter(|&all| minutes < 60 && all <= MINUTES_A_DAY)
}
