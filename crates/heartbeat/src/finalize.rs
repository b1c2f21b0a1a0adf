//! What follows from a verdict: first what to send, and then what to remember.

use std::time::Duration;

use cheliped_delivery::{DeliveryState, HeartbeatVisibility};
use cheliped_protocol::wire::{HeartbeatEvent, HeartbeatOutcome, Indicator};
use cheliped_types::{ReplyPayload, Timestamp, is_default, record, text};

use crate::{Ack, Alert, Beat, Failure, Schedule, Verdict};

const DUPLICATE_WINDOW: Duration = Duration::from_hours(24);
const MAX_PREVIEW_CHARS: usize = 200;
const FIRST_ALERT: &str = "(This comes from my periodic background checks. To keep them internal, \
    set `agents.defaults.heartbeat.target` to `\"none\"`.)";

record! {
    /// How things stand when a beat's turn has ended.
    #[derive(Default)]
    pub struct Surroundings {} optional {
        /// What the chat wants to see.
        visibility: HeartbeatVisibility,
        /// Whether its channel cannot send now.
        is_channel_down: bool,
        /// Whether the turn has itself written to the chat.
        has_messaged: bool,
        /// Whether it has started a background task.
        has_started_work: bool,
    }
}

/// What to send for a beat.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The message for the beat's chat, to be sent as it is.
    pub message: Option<Alert>,
    role: Role,
    conclusion: Conclusion,
}

/// What the fate of the message decides.
#[derive(Debug, Clone, PartialEq)]
enum Role {
    /// Only whether the beat was silent.
    Remark,
    /// Whether the beat has done its work, which is to say this.
    Alert(String),
}

/// What to remember of a beat.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Conclusion {
    /// What to report.
    pub event: HeartbeatEvent,
    /// Whether the events that it was shown are dealt with.
    pub consumes: bool,
    /// What joins the conversation.
    pub said: Option<String>,
    /// The alert that must not be repeated.
    pub(crate) sent: Option<String>,
    pub(crate) is_retried: bool,
    pub(crate) has_run_failed: bool,
}

/// What to do about `verdict`, for `beat` of `schedule`.
pub fn finalize(verdict: Verdict, beat: &Beat, schedule: &Schedule, around: &Surroundings) -> Plan {
    let route = beat.route.as_ref();
    let event = HeartbeatEvent::new(beat.started_at, HeartbeatOutcome::Skipped)
        .channel(route.map(|route| route.channel.clone()))
        .account_id(route.and_then(|route| route.account_id.clone()));
    let conclusion = Conclusion {
        event,
        consumes: true,
        said: None,
        sent: None,
        is_retried: false,
        has_run_failed: false,
    };
    let mut plan = Plan { message: None, role: Role::Remark, conclusion };
    let can_send = route.is_some() && !around.is_channel_down;
    match verdict {
        Verdict::Ack(ack) => plan.ack(ack, beat, around),
        Verdict::Alert(alert) => plan.alert(alert, beat, schedule, around),
        Verdict::Failure(failure) => plan.fail(failure, schedule, around),
    }
    plan.message.take_if(|_| !can_send);
    plan.conclusion.event.indicator_type.take_if(|_| !around.visibility.uses_indicator());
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
        (event.status, event.reason, event.indicator_type) =
            (status, reason.map(Into::into), indicator);
    }

    fn preview(&mut self, said: Option<&str>) {
        self.conclusion.event.preview =
            said.map(|said| text::prefix(said, MAX_PREVIEW_CHARS).into());
    }

    fn ack(&mut self, ack: Ack, beat: &Beat, around: &Surroundings) {
        self.preview(ack.preview.as_deref());
        if around.has_messaged {
            self.report(HeartbeatOutcome::Sent, None, Some(Indicator::Alert));
        } else if around.has_started_work {
            self.report(HeartbeatOutcome::Skipped, Some("background-work"), None);
        } else {
            self.report(ack.status, Some(beat.wake.cause.as_str()), Some(Indicator::Ok));
            self.conclusion.event.silent = Some(true);
            let is_wanted = around.visibility.shows_ok() && !ack.is_silent;
            self.message = is_wanted.then(|| Alert::new(ReplyPayload::new("HEARTBEAT_OK")));
        }
    }

    fn fail(&mut self, failure: Failure, schedule: &Schedule, around: &Surroundings) {
        self.report(HeartbeatOutcome::Failed, Some(&failure.reason), Some(Indicator::Error));
        self.preview(Some(&failure.preview));
        let conclusion = &mut self.conclusion;
        (conclusion.consumes, conclusion.event.silent) = (false, Some(true));
        conclusion.has_run_failed = failure.reason == Failure::RUNNER;
        // A provider's outage is told once, not on every beat.
        let is_known = conclusion.has_run_failed && schedule.failures > 0;
        self.message = failure.alert.filter(|_| around.visibility.shows_alerts() && !is_known);
    }

    fn alert(&mut self, mut alert: Alert, beat: &Beat, schedule: &Schedule, around: &Surroundings) {
        let (said, has_media) =
            (alert.payload.text.trim().to_owned(), !alert.payload.media.is_empty());
        let is_duplicate = schedule.last_alert.as_ref().is_some_and(|last| {
            let is_recent = (last.at..last.at + DUPLICATE_WINDOW).contains(&beat.started_at);
            is_recent && last.text == said && Some(&last.route) == beat.route.as_ref()
        });
        if beat.is_default_route && schedule.last_alert.is_none() {
            alert.payload.text = format!("{FIRST_ALERT}\n\n{said}");
        }
        self.preview(Some(&alert.payload.text));
        self.conclusion.event.has_media = Some(has_media);

        let skipped = HeartbeatOutcome::Skipped;
        // Whoever schedules a reminder wants it each time.
        if is_duplicate && !has_media && !beat.has_reminder() {
            self.report(skipped, Some("duplicate"), None);
        } else if beat.route.is_none() {
            self.report(skipped, Some(beat.no_route.as_deref().unwrap_or("no-target")), None);
            self.conclusion.said = Some(said);
        } else if !around.visibility.shows_alerts() {
            self.report(skipped, Some("alerts-disabled"), Some(Indicator::Alert));
        } else if around.is_channel_down {
            self.report(skipped, Some("channel-not-ready"), None);
            (self.conclusion.consumes, self.conclusion.is_retried) = (false, true);
        } else {
            self.report(HeartbeatOutcome::Sent, None, Some(Indicator::Alert));
            self.conclusion.event.to = beat
                .route
                .as_ref()
                .and_then(|route| Some(format!("{}:{}", route.channel, route.to.as_ref()?)));
            self.conclusion.event.silent = alert.is_silent.then_some(true);
            (self.message, self.role) = (Some(alert), Role::Alert(said));
        }
    }

    /// What to remember, now that the message, if there was one, has come to `fate`. One that
    /// is still open is left to the outbox.
    pub fn conclude(mut self, fate: Option<DeliveryState>, now: Timestamp) -> Conclusion {
        let failed = self.conclusion.event.indicator_type.map(|_| Indicator::Error);
        match (self.role.clone(), fate) {
            (Role::Remark, Some(DeliveryState::Sent)) => {
                self.conclusion.event.silent = self.message.map(|message| message.is_silent);
            }
            (Role::Remark, _) => {}
            (Role::Alert(said), Some(fate)) if fate == DeliveryState::Sent || fate.is_open() => {
                if fate.is_open() {
                    self.report(HeartbeatOutcome::Skipped, Some("queued"), None);
                }
                self.conclusion.sent = Some(said.clone()).filter(|said| !said.is_empty());
                self.conclusion.said = Some(said);
            }
            (Role::Alert(_), fate) => {
                self.conclusion.consumes = false;
                match fate {
                    Some(DeliveryState::Suppressed) => {
                        self.report(HeartbeatOutcome::Skipped, Some("suppressed"), None)
                    }
                    _ => self.report(HeartbeatOutcome::Failed, Some("delivery-failed"), failed),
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
