//! A slot's result: what it is, and getting it to its chat.

use std::time::Duration;

use cheliped_admission::{AbortReason, Ending, Outcome};
use cheliped_cron::Report;
use cheliped_delivery::{Delivery, DeliveryState, reply};
use cheliped_heartbeat::{Answer, Verdict, classify};
use cheliped_protocol::wire::{
    CronDeliveryStatus as Status, CronPayload, CronRunStatus, CronSessionTarget, Error,
};
use cheliped_types::{FailureKind, ReplyPayload, Route, Usage};
use tokio::time::Instant;

use super::turn::Work;
use super::{Offer, Place, policy};
use crate::core::Core;
use crate::methods::store_failed;
use crate::say::say;

/// After this the run is recorded, and the outbox goes on trying.
const SEND_PATIENCE: Duration = Duration::from_mins(2);
/// What `exec` shows a model for a command that has printed nothing.
const NO_OUTPUT: &str = "(no output)";
const TIMED_OUT: &str =
    "The job reached its time limit, which is payload.timeoutSeconds or else an hour.";

/// The slot's report. `None` while its result is on its way.
pub(super) async fn deliver(
    core: &Core,
    place: &Place<'_>,
    offer: &mut Offer<'_>,
    work: &Work,
) -> Result<Option<Report>, Error> {
    let Some(ending) = work.result().ending() else { return Ok(None) };
    let (mut report, mut payload) = read(&place.job.payload, ending, work.is_cut);
    let (request, mut usage) = (&work.first.request, Usage::default());
    work.runs().filter_map(|run| run.ending()).for_each(|ending| usage += ending.usage);
    report = (report
        .session_id(work.first.session_id.clone())
        .session_key(work.first.session.to_string()))
    .provider(ending.model.as_ref().map(|model| model.provider.clone()))
    .model(ending.model.as_ref().map(|model| model.model.clone()))
    .usage(ending.model.as_ref().map(|_| usage))
    .incomplete(work.is_interim(core));

    let is_all_clear = payload.text.contains("HEARTBEAT_OK")
        && matches!(place.job.payload, CronPayload::AgentTurn(_))
        && matches!(classify(&Answer::new().reply(payload.clone())), Verdict::Ack(_));
    let (said, silence) = if is_all_clear {
        ("", "heartbeat")
    } else {
        (reply::without_silence(&payload.text), "silent")
    };
    payload.text = said.into();
    let is_announced = place.announcement().is_some();
    if report.status != CronRunStatus::Ok {
        return Ok(Some(report.delivery_status(if is_announced {
            Status::NotDelivered
        } else {
            Status::NotRequested
        })));
    }
    let late = policy::lateness(offer.slot, &core.config.user_zone());
    if let Some(late) = late.filter(|_| !payload.is_empty()) {
        payload = payload.followed_by(ReplyPayload::new(format!("({late})")));
    }
    let home =
        place.home.as_ref().filter(|_| place.job.session_target == CronSessionTarget::Current);
    if let Some(home) = home.filter(|_| !payload.text.is_empty()) {
        say(core, home, &work.first, &payload.text).await?;
    }
    let withheld = |report: Report, why: &str| {
        report.delivery_status(Status::NotDelivered).suppressed(why.to_owned())
    };
    let messaged = request.deliver_to.as_ref().and_then(|route| work.deeds.messaged(core, route));
    Ok(match (messaged, &request.deliver_to) {
        (Some(is_confirmed), _) => Some(report.delivery_status(if is_confirmed {
            Status::Delivered
        } else {
            Status::Unknown
        })),
        _ if payload.is_empty() && is_announced => Some(withheld(report, silence)),
        _ if payload.is_empty() => Some(report.suppressed(silence.to_owned())),
        // A job that answers in its conversation needs no chat.
        (_, None) if !is_announced || home.is_some() => Some(report),
        (_, None) => {
            if place.announcement().is_some_and(|delivery| delivery.best_effort != Some(true)) {
                (report.status, report.error) =
                    (CronRunStatus::Error, request.undeliverable.clone());
            }
            Some(
                report
                    .delivery_status(Status::NotDelivered)
                    .delivery_error(request.undeliverable.clone()),
            )
        }
        (_, Some(route)) => {
            send(core, offer, work, route, payload).await?.map(|delivery| match delivery.state {
                DeliveryState::Sent => report.delivery_status(Status::Delivered),
                DeliveryState::Suppressed => withheld(report, "empty"),
                DeliveryState::Failed => {
                    report.delivery_status(Status::NotDelivered).delivery_error(delivery.error)
                }
                _ => report.delivery_status(Status::Unknown).delivery_error(delivery.error),
            })
        }
    })
}

/// How the work ended, and what it has to tell.
fn read(job: &CronPayload, ending: &Ending, is_cut: bool) -> (Report, ReplyPayload) {
    let mut payload = ending
        .reply
        .iter()
        .rfind(|payload| !payload.is_empty())
        .cloned()
        .unwrap_or_else(|| ReplyPayload::new(""));
    let report = match &ending.outcome {
        _ if is_cut => Report::failed(FailureKind::Timeout, TIMED_OUT),
        Outcome::Timeout | Outcome::Aborted(AbortReason::Parent) => {
            Report::failed(FailureKind::Timeout, TIMED_OUT)
        }
        Outcome::Ok => Report::ok(),
        Outcome::Error(failure) => Report::failed(failure.kind, &failure.message),
        other => Report::failed(FailureKind::Unknown, other.problem().unwrap_or_default()),
    };
    if let CronPayload::Command(command) = job {
        if payload.text == NO_OUTPUT {
            payload.text.clear();
        }
        if let Some(most) = command.output_max_bytes.filter(|&most| most < payload.text.len()) {
            payload.text.truncate(payload.text.floor_char_boundary(most));
            payload.text.push_str(" [cut]");
        }
    }
    (report.summary(Some(payload.text.clone()).filter(|text| !text.is_empty())), payload)
}

/// The delivery, once it is closed or has been waited for long enough.
async fn send(
    core: &Core,
    offer: &mut Offer<'_>,
    work: &Work,
    route: &Route,
    payload: ReplyPayload,
) -> Result<Option<Delivery>, Error> {
    let key = work.first.request.delivery_key(0);
    let is_overdue = offer.sending_since.get_or_insert_with(Instant::now).elapsed() > SEND_PATIENCE;
    if let Some(row) = core.store.delivery(&key).await.map_err(store_failed)? {
        return Ok(Some(row.value).filter(|delivery| is_overdue || !delivery.state.is_open()));
    }
    let delivery = Delivery::pending(key, route.clone(), payload, core.clock.now());
    let delivery = delivery.sessions(work.first.session_names());
    core.courier
        .enqueue(delivery.agent(work.first.session.agent().to_owned()))
        .await
        .map_err(store_failed)?;
    Ok(None)
}
