//! What follows from a verdict: first what to send, and then what to remember.

use std::time::Duration;

use cheliped_delivery::{DeliveryState, HeartbeatVisibility};
use cheliped_types::{ReplyPayload, Timestamp, is_default, record, text};

use crate::beat::Beat;
use crate::classify::{Ack, Alert, BeatFailure, Verdict};
use crate::conclusion::Conclusion;
use crate::event::{HeartbeatEvent, HeartbeatOutcome, Indicator};
use crate::reason::{FailureReason, SkipReason};
use crate::schedule::Schedule;

const DUPLICATE_WINDOW: Duration = Duration::from_hours(24);
const MAX_PREVIEW_CHARS: usize = 200;
const FIRST_ALERT: &str = "(This comes from my periodic background checks. To keep them internal, \
    set `agents.defaults.heartbeat.target` to `\"none\"`.)";

record! {
    /// The state of the beat's chat when the turn has ended. Every flag defaults to false.
    #[derive(Default)]
    pub struct DeliveryContext {} optional {
        /// What the chat wants to see.
        visibility: HeartbeatVisibility,
        /// If true, the chat's channel cannot send now.
        is_channel_down: bool,
        /// If true, the turn has already written to the chat with a tool.
        has_messaged: bool,
        /// If true, the turn has started a background task.
        has_started_work: bool,
    }
}

/// What to send for a beat. Send the message, if any, then call [`conclude`](Self::conclude).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The message for the beat's chat, to be sent as it is.
    pub message: Option<Alert>,
    role: Role,
    conclusion: Conclusion,
}

/// What depends on the delivery of the message.
#[derive(Debug, Clone, PartialEq)]
enum Role {
    /// Only whether the beat counts as silent.
    Remark,
    /// Whether the beat has done its work, which is to deliver this text.
    Alert(String),
}

/// Decides what to send for `verdict`. `schedule` tells which alerts and failures are repeats.
pub fn finalize(
    verdict: Verdict,
    beat: &Beat,
    schedule: &Schedule,
    context: &DeliveryContext,
) -> Plan {
    let route = beat.route.as_ref();
    let event = HeartbeatEvent::new(beat.started_at, HeartbeatOutcome::Skipped)
        .channel(route.map(|route| route.channel.clone()))
        .account_id(route.and_then(|route| route.account_id.clone()));
    let conclusion = Conclusion::new(event);
    let mut plan = Plan { message: None, role: Role::Remark, conclusion };
    let can_send = route.is_some() && !context.is_channel_down;
    match verdict {
        Verdict::Ack(ack) => plan.ack(ack, beat, context),
        Verdict::Alert(alert) => plan.alert(alert, beat, schedule, context),
        Verdict::Failure(failure) => plan.fail(failure, schedule, context),
    }
    plan.message.take_if(|_| !can_send);
    plan.conclusion.event.indicator_type.take_if(|_| !context.visibility.uses_indicator());
    plan
}

impl Plan {
    fn report(
        &mut self,
        status: HeartbeatOutcome,
        reason: Option<&str>,
        indicator: Option<Indicator>,
    ) {
        let event = &mut self.conclusion.event;
        event.status = status;
        event.reason = reason.map(Into::into);
        event.indicator_type = indicator;
    }

    fn skip(&mut self, reason: SkipReason) {
        self.report(HeartbeatOutcome::Skipped, Some(reason.as_str()), None);
    }

    fn preview(&mut self, said: Option<&str>) {
        self.conclusion.event.preview =
            said.map(|said| text::prefix(said, MAX_PREVIEW_CHARS).into());
    }

    fn ack(&mut self, ack: Ack, beat: &Beat, context: &DeliveryContext) {
        self.preview(ack.preview.as_deref());
        if context.has_messaged {
            self.report(HeartbeatOutcome::Sent, None, Some(Indicator::Alert));
        } else if context.has_started_work {
            self.skip(SkipReason::BackgroundWork);
        } else {
            self.report(ack.status, Some(beat.wake.cause.as_str()), Some(Indicator::Ok));
            self.conclusion.event.silent = Some(true);
            let is_wanted = context.visibility.shows_ok() && !ack.is_silent;
            self.message = is_wanted.then(|| Alert::new(ReplyPayload::new("HEARTBEAT_OK")));
        }
    }

    fn fail(&mut self, failure: BeatFailure, schedule: &Schedule, context: &DeliveryContext) {
        self.report(
            HeartbeatOutcome::Failed,
            Some(failure.reason.as_str()),
            Some(Indicator::Error),
        );
        self.preview(Some(&failure.preview));
        let conclusion = &mut self.conclusion;
        conclusion.consumes = false;
        conclusion.event.silent = Some(true);
        conclusion.has_run_failed = failure.reason == FailureReason::Run;
        // A provider's outage is told once, not on every beat.
        let is_known = conclusion.has_run_failed && schedule.failures > 0;
        self.message = failure.alert.filter(|_| context.visibility.shows_alerts() && !is_known);
    }

    fn alert(
        &mut self,
        mut alert: Alert,
        beat: &Beat,
        schedule: &Schedule,
        context: &DeliveryContext,
    ) {
        let said = alert.payload.text.trim().to_owned();
        let has_media = !alert.payload.media.is_empty();
        let is_duplicate = schedule.last_alert.as_ref().is_some_and(|last| {
            let is_recent = (last.at..last.at + DUPLICATE_WINDOW).contains(&beat.started_at);
            is_recent && last.text == said && Some(&last.route) == beat.route.as_ref()
        });
        if beat.is_default_route && schedule.last_alert.is_none() {
            alert.payload.text = format!("{FIRST_ALERT}\n\n{said}");
        }
        self.preview(Some(&alert.payload.text));
        self.conclusion.event.has_media = Some(has_media);

        // Whoever schedules a reminder wants it each time.
        let is_plain = !has_media && alert.payload.buttons.is_empty();
        if is_duplicate && is_plain && !beat.has_reminder() {
            self.skip(SkipReason::Duplicate);
        } else if beat.route.is_none() {
            self.skip(beat.no_route.map_or(SkipReason::NoTarget, SkipReason::NoRoute));
            self.conclusion.said = Some(said);
        } else if !context.visibility.shows_alerts() {
            self.skip(SkipReason::AlertsDisabled);
            self.conclusion.event.indicator_type = Some(Indicator::Alert);
        } else if context.is_channel_down {
            self.skip(SkipReason::ChannelNotReady);
            self.conclusion.consumes = false;
            self.conclusion.is_retried = true;
        } else {
            self.report(HeartbeatOutcome::Sent, None, Some(Indicator::Alert));
            self.conclusion.event.to = beat
                .route
                .as_ref()
                .and_then(|route| Some(format!("{}:{}", route.channel, route.to.as_ref()?)));
            self.conclusion.event.silent = alert.is_silent.then_some(true);
            self.message = Some(alert);
            self.role = Role::Alert(said);
        }
    }

    /// Returns what to store, given the state of the message's `delivery`, or `None` if nothing was
    /// sent. A delivery that is still open is left to the outbox and counts as made.
    pub fn conclude(mut self, delivery: Option<DeliveryState>, now: Timestamp) -> Conclusion {
        let failed = self.conclusion.event.indicator_type.map(|_| Indicator::Error);
        match (self.role.clone(), delivery) {
            (Role::Remark, Some(DeliveryState::Sent)) => {
                self.conclusion.event.silent = self.message.map(|message| message.is_silent);
            }
            (Role::Remark, _) => {}
            (Role::Alert(said), Some(delivery))
                if delivery == DeliveryState::Sent || delivery.is_open() =>
            {
                if delivery.is_open() {
                    self.skip(SkipReason::Queued);
                }
                self.conclusion.sent = Some(said.clone()).filter(|said| !said.is_empty());
                self.conclusion.said = Some(said);
            }
            (Role::Alert(_), delivery) => {
                self.conclusion.consumes = false;
                match delivery {
                    Some(DeliveryState::Suppressed) => self.skip(SkipReason::Suppressed),
                    _ => self.report(
                        HeartbeatOutcome::Failed,
                        Some(FailureReason::Delivery.as_str()),
                        failed,
                    ),
                }
            }
        }
        let mut conclusion = self.conclusion;
        conclusion.said.take_if(|said| said.is_empty());
        conclusion.event.duration_ms = Some(now.millis_since(conclusion.event.ts));
        conclusion.event.ts = now;
        conclusion
    }
}
