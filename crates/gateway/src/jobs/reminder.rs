//! A job whose text goes to a session's heartbeat.

use std::time::Duration;

use cheliped_admission::{Draft, Requester, RunRequest, Visibility};
use cheliped_cron::Report;
use cheliped_heartbeat::{Cause, REMINDER};
use cheliped_protocol::wire::{CronWakeMode, Error, HeartbeatOutcome};
use cheliped_sessions::{SessionKey, SystemEvent};
use cheliped_types::{FailureKind, Principal, UserMessage};

use super::{Offer, Place, policy, request};
use crate::beats;
use crate::core::Core;
use crate::methods::{Refusal, store_failed};
use crate::once::once;

/// After this the job counts as done. Its event stays until a turn or a beat takes it.
const PATIENCE: Duration = Duration::from_mins(2);

/// Takes the slot's next step, and returns its report once there is none.
pub(super) async fn look(
    core: &Core,
    place: &Place<'_>,
    offer: &mut Offer<'_>,
    text: &str,
) -> Result<Option<Report>, Error> {
    let (session, subject) = (place.session(core).await?, format!("{REMINDER}{}", place.job.id));
    let done = Report::ok().summary(text.to_owned());
    let is_own = |event: &SystemEvent| event.context_key.as_ref() == Some(&subject);
    let Some(woken) = offer.woken else {
        let late = policy::lateness(offer.slot, &core.config.user_zone());
        let text = late.map_or_else(|| text.to_owned(), |late| format!("{text}\n{late} Say so."));
        let event = SystemEvent::new(text, offer.slot.started_at).context_key(subject.clone());
        queue(core, &session, offer, event.route(place.authority.route.clone())).await?;
        if place.job.wake_mode == CronWakeMode::NextHeartbeat {
            return Ok(Some(done));
        }
        offer.woken = Some(beats::wake(core, &session, Cause::Cron).await?);
        return Ok(None);
    };

    // In this order: a beat that has dealt with the event removes it before it finishes.
    let schedule = core.beats.schedule(session.agent()).await?;
    let state = core.store.session(&session).await.map_err(store_failed)?;
    if !state.is_some_and(|state| state.value.events.as_slice().iter().any(is_own))
        || offer.since.elapsed() > PATIENCE
    {
        return Ok(Some(done));
    }
    let is_final = |number: u64, about: &SessionKey| {
        number > woken && *about == session && !schedule.is_wanted(about)
    };
    let Some(last) = schedule.last().filter(|last| is_final(last.number, &last.session)) else {
        return Ok(None);
    };
    let withdraw = |draft: &mut Draft| {
        draft.session_mut().events_mut().retain(|event| !is_own(event));
        Ok::<_, Refusal>(())
    };
    core.ledger.transact(&session, withdraw).await?;
    let reason = last.event.reason.clone().unwrap_or_default();
    Ok(Some(match last.event.status {
        HeartbeatOutcome::Failed => {
            Report::failed(last.failure.unwrap_or(FailureKind::Unknown), reason)
        }
        _ => Report::skipped(reason),
    }))
}

/// A run that has ended goes with the event, so that its key keeps the slot from queueing another.
async fn queue(
    core: &Core,
    session: &SessionKey,
    offer: &Offer<'_>,
    event: SystemEvent,
) -> Result<(), Error> {
    let mark = RunRequest::new(request::key(offer.slot), UserMessage::new(""))
        .requester(Requester::of(Principal::Operator))
        .visibility(Visibility::Internal);
    let queue = |draft: &mut Draft| {
        draft.session_mut().events_mut().push(event.clone());
        draft.answer(mark.clone(), "")
    };
    once(core, session, queue).await
}
