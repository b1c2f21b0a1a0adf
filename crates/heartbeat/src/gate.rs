//! Deciding whether a wake is worth a model call.

use cheliped_delivery::HeartbeatVisibility;
use cheliped_types::{is_default, record};

use crate::beat::{Cause, Wake};
use crate::reason::{NoRoute, SkipReason};

record! {
    /// The facts that decide whether a due wake starts a beat. Every flag defaults to false.
    #[derive(Default)]
    pub struct Situation {} optional {
        /// If true, heartbeats are switched off.
        is_disabled: bool,
        /// If true, the time is outside the active hours.
        is_quiet: bool,
        /// If true, a checklist exists and has no items.
        is_checklist_blank: bool,
        /// If true, the session has events for a beat. Without any, only a tick runs.
        has_events: bool,
        /// If true, the session has a run.
        is_busy: bool,
        /// Why an alert would have nowhere to go.
        no_route: Option<NoRoute>,
        /// What the chat wants to see.
        visibility: HeartbeatVisibility,
    }
}

impl Wake {
    /// Returns the first reason not to start a beat now, or `None` to start one.
    pub fn reason_to_skip(&self, situation: &Situation) -> Option<SkipReason> {
        let Situation { has_events, visibility, .. } = situation;
        let is_plain_tick = self.cause == Cause::Tick && !has_events;
        let keeps_hours = matches!(self.cause, Cause::Tick | Cause::Request);
        let no_route = situation.no_route.filter(|&reason| reason != NoRoute::TargetNone);
        let is_visible =
            visibility.shows_ok() || visibility.shows_alerts() || visibility.uses_indicator();
        let reasons = [
            situation.is_disabled.then_some(SkipReason::Disabled),
            (situation.is_quiet && keeps_hours).then_some(SkipReason::QuietHours),
            (is_plain_tick && situation.is_checklist_blank).then_some(SkipReason::EmptyChecklist),
            (self.cause != Cause::Tick && !has_events).then_some(SkipReason::NoPendingEvent),
            situation.is_busy.then_some(SkipReason::Busy),
            no_route.filter(|_| is_plain_tick).map(SkipReason::NoRoute),
            (!is_visible).then_some(SkipReason::AlertsDisabled),
        ];
        reasons.into_iter().flatten().next()
    }
}
