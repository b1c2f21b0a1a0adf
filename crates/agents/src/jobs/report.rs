//! A slot's result: what it is, and getting it to its chat.

use std::time::Duration;

use cheliped_admission::{AbortReason, Ending, Outcome};
use cheliped_cron::{
    CronDeliveryStatus as Status, CronPayload, CronRunStatus, CronSessionTarget, Report, Slot,
};
use cheliped_delivery::{Delivery, DeliveryState, reply};
use cheliped_heartbeat::{Answer, Verdict, classify};
use cheliped_types::{FailureKind, ReplyPayload, Route, Usage};

use super::turn::Work;
use super::{JobContext, Jobs, policy};
use crate::error::Error;

/// After this the run is recorded, and the outbox goes on trying.
const SEND_TIMEOUT: Duration = Duration::from_mins(2);
const TIMED_OUT: &str =
    "The job reached its time limit, which is payload.timeoutSeconds or else an hour.";

impl Jobs {
    /// Brings the result of `work` to its chat, and reports on both.
    pub(super) async fn deliver(
        &self,
        context: &JobContext<'_>,
        slot: &Slot,
        work: &Work,
    ) -> Result<Report, Error> {
        let still_open = || Error::TryAgain("the job's run has not ended".into());
        let ending = work.result().ending().ok_or_else(still_open)?;
        let (mut report, mut payload) = read(&context.job.payload, ending, work);
        let request = &work.first.request;
        let mut usage = Usage::default();
        work.runs().filter_map(|run| run.ending()).for_each(|ending| usage += ending.usage);
        report = report
            .session_id(work.first.session_id.clone())
            .session_key(work.first.session.to_string())
            .provider(ending.model.as_ref().map(|model| model.provider.clone()))
            .model(ending.model.as_ref().map(|model| model.model.clone()))
            .usage(ending.model.as_ref().map(|_| usage))
            .incomplete(work.is_interim());

        let is_all_clear = payload.text.contains("HEARTBEAT_OK")
            && matches!(context.job.payload, CronPayload::AgentTurn(_))
            && matches!(classify(&Answer::new().reply(payload.clone())), Verdict::Ack(_));
        let (said, silence) = if is_all_clear {
            ("", "heartbeat")
        } else {
            (reply::without_silence(&payload.text), "silent")
        };
        payload.text = said.into();
        let is_announced = context.announcement().is_some();
        if report.status != CronRunStatus::Ok {
            let status = if is_announced { Status::NotDelivered } else { Status::NotRequested };
            return Ok(report.delivery_status(status));
        }
        let late = policy::lateness(slot, &self.settings.config.user_zone());
        if let Some(late) = late.filter(|_| !payload.is_empty()) {
            payload = payload.followed_by(ReplyPayload::new(format!("({late})")));
        }
        let is_current = context.job.session_target == CronSessionTarget::Current;
        let home = context.home.as_ref().filter(|_| is_current);
        if let Some(home) = home.filter(|_| !payload.text.is_empty()) {
            self.sessions.say(home, &work.first, &payload.text).await?;
        }
        let withheld = |report: Report, why: &str| {
            report.delivery_status(Status::NotDelivered).suppressed(why)
        };
        Ok(match (work.messaged(), &request.deliver_to) {
            (Some(true), _) => report.delivery_status(Status::Delivered),
            (Some(false), _) => report.delivery_status(Status::Unknown),
            _ if payload.is_empty() && is_announced => withheld(report, silence),
            _ if payload.is_empty() => report.suppressed(silence),
            // A job that answers in its conversation needs no chat.
            (_, None) if !is_announced || home.is_some() => report,
            (_, None) => {
                if context.announcement().is_some_and(|delivery| delivery.best_effort != Some(true))
                {
                    report.status = CronRunStatus::Error;
                    report.error.clone_from(&request.undeliverable);
                }
                report
                    .delivery_status(Status::NotDelivered)
                    .delivery_error(request.undeliverable.clone())
            }
            (_, Some(route)) => {
                let delivery = self.send(work, route, payload).await?;
                match delivery.state {
                    DeliveryState::Sent => report.delivery_status(Status::Delivered),
                    DeliveryState::Suppressed => withheld(report, "empty"),
                    DeliveryState::Failed => {
                        report.delivery_status(Status::NotDelivered).delivery_error(delivery.error)
                    }
                    _ => report.delivery_status(Status::Unknown).delivery_error(delivery.error),
                }
            }
        })
    }

    /// Sends `payload`, and returns its delivery once that is closed or has been waited for long
    /// enough.
    async fn send(
        &self,
        work: &Work,
        route: &Route,
        payload: ReplyPayload,
    ) -> Result<Delivery, Error> {
        let key = work.first.request.delivery_key(0);
        let delivery = Delivery::pending(&key, route.clone(), payload, self.sessions.now())
            .sessions(work.first.session_names())
            .agent(work.first.session.agent());
        self.courier.enqueue(delivery.clone()).await?;
        Ok(self.courier.wait_for(&key, SEND_TIMEOUT).await?.unwrap_or(delivery))
    }
}

/// How the work ended, and what it has to tell.
fn read(job: &CronPayload, ending: &Ending, work: &Work) -> (Report, ReplyPayload) {
    let last = ending.reply.iter().rfind(|payload| !payload.is_empty());
    let mut payload = last.cloned().unwrap_or_else(|| ReplyPayload::new(""));
    let report = match &ending.outcome {
        _ if work.is_cut => Report::failed(FailureKind::Timeout, TIMED_OUT),
        Outcome::Timeout | Outcome::Aborted(AbortReason::Parent) => {
            Report::failed(FailureKind::Timeout, TIMED_OUT)
        }
        Outcome::Ok => Report::ok(),
        Outcome::Error(failure) => Report::failed(failure.kind, &failure.message),
        other => Report::failed(FailureKind::Unknown, other.problem().unwrap_or_default()),
    };
    if let CronPayload::Command(command) = job {
        if work.first.effects.has_no_output {
            payload.text.clear();
        }
        if let Some(most) = command.output_max_bytes.filter(|&most| most < payload.text.len()) {
            payload.text.truncate(payload.text.floor_char_boundary(most));
            payload.text.push_str(" [cut]");
        }
    }
    (report.summary(Some(payload.text.clone()).filter(|text| !text.is_empty())), payload)
}
