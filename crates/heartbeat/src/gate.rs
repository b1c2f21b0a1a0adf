//! Whether a wake is worth a model call.

use cheliped_delivery::HeartbeatVisibility;
use cheliped_sessions::SystemEvent;
use cheliped_types::{is_default, record};

use crate::{Cause, NOTE, Wake};

record! {
    /// How things stand when a wake is due.
    #[derive(Default)]
    pub struct Situation {} optional {
        /// Whether heartbeats are switched off.
        is_disabled: bool,
        /// Whether it is outside the active hours.
        is_quiet: bool,
        /// Whether there is a checklist, and nothing on it.
        is_checklist_blank: bool,
        /// Whether the session has events for a beat.
        has_events: bool,
        /// Whether the session has runs.
        is_busy: bool,
        /// Why an alert would have nowhere to go, unless that is by choice.
        no_route: Option<String>,
        /// What the chat wants to see.
        visibility: HeartbeatVisibility,
    }
}

impl Situation {
    /// The reason of a wake that is to be tried again.
    pub const BUSY: &str = "requests-in-flight";
}

impl Wake {
    /// The first reason not to run now.
    pub fn reason_to_skip<'a>(&self, situation: &'a Situation) -> Option<&'a str> {
        let Situation { has_events, visibility, .. } = situation;
        let is_plain_tick = self.cause == Cause::Tick && !has_events;
        let no_route = situation.no_route.as_deref();
        let reasons = [
            (situation.is_disabled, "disabled"),
            (
                situation.is_quiet && matches!(self.cause, Cause::Tick | Cause::Request),
                "quiet-hours",
            ),
            (is_plain_tick && situation.is_checklist_blank, "empty-heartbeat-file"),
            (self.cause != Cause::Tick && !has_events, "no-pending-event"),
            (situation.is_busy, Situation::BUSY),
            (is_plain_tick && no_route.is_some(), no_route.unwrap_or_default()),
            (
                !(visibility.shows_ok()
                    || visibility.shows_alerts()
                    || visibility.uses_indicator()),
                "alerts-disabled",
            ),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// The `queued` events that one beat takes, and whether it leaves any. Those for one chat are
    /// never answered in another.
    pub fn choose_events(queued: &[SystemEvent]) -> (Vec<SystemEvent>, bool) {
        let news = queued.iter().filter(|event| event.context_key.as_deref() != Some(NOTE));
        let route = news.clone().find_map(|event| event.route.as_ref());
        let (taken, left): (Vec<_>, Vec<_>) =
            news.cloned().partition(|event| event.route.as_ref() == route);
        (taken, !left.is_empty())
    }
}
