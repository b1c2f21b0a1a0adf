use std::time::Duration;

use cheliped_types::{Timestamp, is_default, record, text, words};
use jiff::tz::TimeZone;

const DEFAULT_INTERVAL: Duration = Duration::from_mins(30);
const MINUTES_A_DAY: u16 = 24 * 60;

record! {
    /// An agent's heartbeat. Its own settings replace the general ones, key by key.
    #[derive(Default)]
    pub struct HeartbeatConfig {} optional {
        /// The interval, such as `30m`, which is the default. A bare number counts minutes, and zero
        /// leaves only wakes.
        #[serde(deserialize_with = "text::or_number_or_null")]
        every: Option<String>,
        /// In the general settings, the only agent that they make beat.
        agent_id: Option<String>,
        /// What the agent is asked, in place of the default.
        prompt: Option<String>,
        /// The model, in place of the session's.
        model: Option<String>,
        /// The session whose conversation and events it reads. The default is the main one.
        session: Option<String>,
        /// Where alerts go: `owner`, which is the default, `last`, `none`, or a channel.
        target: Option<String>,
        /// The chat on that channel.
        #[serde(deserialize_with = "text::or_number_or_null")]
        to: Option<String>,
        /// The account on that channel.
        account_id: Option<String>,
        /// Whether alerts may go to a direct chat.
        direct_policy: Option<DirectPolicy>,
        /// When it may beat. The default is always.
        active_hours: Option<ActiveHours>,
        /// How long a beat may take. The default is `agents.defaults.timeoutSeconds`, else the
        /// interval, up to ten minutes.
        timeout_seconds: Option<u64>,
        /// Whether to leave the workspace's files out of the system prompt.
        light_context: Option<bool>,
        /// Whether to leave the conversation out.
        isolated_session: Option<bool>,
    }

    /// A part of each day. It may pass midnight.
    #[derive(Default)]
    pub struct ActiveHours {} optional {
        /// Its first minute, as `HH:MM`.
        start: Option<String>,
        /// The first minute after it, up to `24:00`.
        end: Option<String>,
        /// An IANA zone, `local` for the host's, or `user`, which is the default.
        timezone: Option<String>,
    }
}

words! {
    /// Whether alerts may go to a direct chat.
    pub enum DirectPolicy {
        /// They may.
        Allow = "allow",
        /// They may not.
        Block = "block",
    }
}

impl HeartbeatConfig {
    /// These settings, with what they leave open taken from `general`.
    #[must_use]
    pub fn over(self, general: Self) -> Self {
        macro_rules! merge {
            ($($key:ident)*) => { Self { $($key: self.$key.or(general.$key)),* } };
        }
        merge!(every agent_id prompt model session target to account_id direct_policy active_hours
            timeout_seconds light_context isolated_session)
    }

    /// The time between ticks; `None` if there are none.
    pub fn interval(&self) -> Option<Duration> {
        let every =
            self.every.as_deref().map(|every| text::duration(every, Duration::from_mins(1)));
        let every = every.unwrap_or(Ok(DEFAULT_INTERVAL)).ok().filter(|every| !every.is_zero());
        every.map(|every| every.max(Duration::from_secs(1)))
    }

    /// The first key that cannot be read, and why.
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

    /// Whether `now` is within the active hours, for a user in the zone `user`.
    pub fn is_active(&self, now: Timestamp, user: &TimeZone, host: &TimeZone) -> bool {
        let within = || {
            let hours = self.active_hours.as_ref()?;
            let (start, end) = (minute(hours.start.as_ref()?)?, minute(hours.end.as_ref()?)?);
            let zone = match hours.timezone.as_deref().map(str::trim) {
                Some("local") => Some(host.clone()),
                name => name.and_then(|name| TimeZone::get(name).ok()),
            };
            let instant = jiff::Timestamp::from_millisecond(now.as_millis()).ok()?;
            let time = zone.as_ref().unwrap_or(user).to_datetime(instant);
            let now = u16::try_from(i16::from(time.hour()) * 60 + i16::from(time.minute())).ok()?;
            Some(if start <= end { (start..end).contains(&now) } else { now >= start || now < end })
        };
        within().unwrap_or(true)
    }
}

fn minute(time: &str) -> Option<u16> {
    let (hours, minutes) = time.trim().split_once(':')?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    Some(u16::from(hours) * 60 + u16::from(minutes))
        .filter(|&all| minutes < 60 && all <= MINUTES_A_DAY)
}
