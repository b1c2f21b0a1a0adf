//! The stages of a beat: requested, started and finished.

use cheliped_sessions::{SessionKey, SystemEvent};
use cheliped_types::{FailureKind, Route, Timestamp, is_default, record, words};

use crate::event::HeartbeatEvent;
use crate::reason::NoRoute;

/// The context key of an event that reports the end of a background command.
pub const EXEC: &str = "exec";
/// The prefix of a scheduled reminder's context key. The job's id follows.
pub const REMINDER: &str = "cron:";
/// The context key of a note that a quiet beat leaves for the user's next turn.
pub const NOTE: &str = "heartbeat";

words! {
    /// Why an agent wakes. When two wakes merge, the cause that is later in this list stays.
    #[derive(PartialOrd, Ord)]
    pub enum Cause {
        /// The interval has passed.
        Tick = "interval",
        /// A background command has ended.
        Exec = "exec-event",
        /// Somebody has asked for a beat.
        Request = "wake",
        /// A scheduled job has left a reminder.
        Cron = "cron",
    }
}

record! {
    /// A request for a beat. A session has at most one, into which later requests merge.
    pub struct Wake {
        /// The session that the beat is to be about.
        session: SessionKey,
        /// Why the beat is wanted.
        cause: Cause,
        /// The earliest time at which the beat may start.
        at: Timestamp,
    } optional {
        /// How often the wake has been postponed.
        tries: u32,
        /// How many later requests have merged into this one.
        joined: u32,
    }

    /// A beat that has started. The agent's id, `started_at` and `number` together identify it.
    pub struct Beat {
        /// The request that the beat answers.
        wake: Wake,
        /// When the beat started.
        started_at: Timestamp,
    } optional {
        /// The position among the agent's beats and skipped wakes, from 1. Zero until it is stored.
        number: u64,
        /// The session's events that the agent is shown.
        events: Vec<SystemEvent>,
        /// If true, events remain that need a beat of their own. Defaults to false.
        leaves_events: bool,
        /// The chat that an alert goes to. Without one, no message is sent.
        route: Option<Route>,
        /// If true, nobody has chosen `route`, so the first alert explains itself. Defaults to false.
        is_default_route: bool,
        /// Why the beat has no route.
        no_route: Option<NoRoute>,
    }

    /// The result of a wake: a beat that has ended, or a skip.
    pub struct Finished {
        /// The position among the agent's beats and skipped wakes, from 1.
        number: u64,
        /// The session that the wake was about.
        session: SessionKey,
        /// The event that was reported.
        event: HeartbeatEvent,
    } optional {
        /// The class of the error, if the beat's run failed.
        failure: Option<FailureKind>,
    }
}

impl Wake {
    /// Returns the `queued` events that one beat takes, and true if others remain. A beat takes the
    /// events of one chat, so that none is answered in another chat.
    pub fn choose_events(queued: &[SystemEvent]) -> (Vec<SystemEvent>, bool) {
        let news = queued.iter().filter(|event| event.context_key.as_deref() != Some(NOTE));
        let route = news.clone().find_map(|event| event.route.as_ref());
        let (taken, left): (Vec<_>, Vec<_>) =
            news.cloned().partition(|event| event.route.as_ref() == route);
        (taken, !left.is_empty())
    }
}

impl Beat {
    fn has_event(&self, key: impl Fn(&str) -> bool) -> bool {
        self.events.iter().filter_map(|event| event.context_key.as_deref()).any(key)
    }

    /// Returns true if one of the beat's events reports the end of a background command.
    pub fn has_exec(&self) -> bool {
        self.has_event(|key| key == EXEC)
    }

    /// Returns true if one of the beat's events is a scheduled reminder.
    pub fn has_reminder(&self) -> bool {
        self.has_event(|key| key.starts_with(REMINDER))
    }
}
