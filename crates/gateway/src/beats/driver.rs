//! Following an agent's schedule, up to the start of a beat.

use std::sync::{Arc, Weak};
use std::time::Duration;

use cheliped_heartbeat::{Beat, Cause, Schedule, Situation, Wake, is_blank_checklist};
use cheliped_protocol::wire::{Error, Event, HeartbeatEvent, HeartbeatOutcome};
use tokio::time::timeout;

use super::{Heart, target, turn};
use crate::core::Core;
use crate::methods::store_failed;

/// How soon a node sees what another has left undone.
const IDLE_POLL: Duration = Duration::from_mins(1);
const BUSY_POLL: Duration = Duration::from_secs(5);

pub(crate) async fn keep_beating(core: Weak<Core>, heart: Arc<Heart>) {
    while let Some(core) = core.upgrade().filter(|core| !core.ledger.is_draining()) {
        let pause = Box::pin(step(&core, &heart)).await.unwrap_or_else(|error| {
            tracing::warn!(agent = %heart.agent, %error, "the heartbeat is held up");
            BUSY_POLL
        });
        drop(core);
        let _ = timeout(pause, heart.stirred.notified()).await;
    }
}

/// Does what can be done now, and says when to look again.
async fn step(core: &Core, heart: &Heart) -> Result<Duration, Error> {
    let now = core.clock.now();
    let session = heart.session(core).await?;
    let tick = |schedule: &mut Schedule| {
        schedule.tick(heart.config.interval(), &session, now);
        schedule.clone()
    };
    let schedule = core.beats.change(heart.agent.as_str(), tick).await?;
    if let Some(beat) = schedule.beat() {
        let is_over = turn::follow(core, heart, beat, &schedule).await?;
        return Ok(if is_over { Duration::ZERO } else { BUSY_POLL });
    }
    match schedule.due(now) {
        Some(wake) => decide(core, heart, wake, &schedule).await.map(|()| Duration::ZERO),
        None => Ok(schedule.next_look(now).map_or(IDLE_POLL, |at| at.since(now).min(IDLE_POLL))),
    }
}

/// Starts, skips or postpones `wake`, unless the schedule has moved on from `seen`.
async fn decide(core: &Core, heart: &Heart, wake: &Wake, seen: &Schedule) -> Result<(), Error> {
    let state = core.store.session(&wake.session).await.map_err(store_failed)?;
    let (state, now) = (state.map(|state| state.value).unwrap_or_default(), core.clock.now());
    let (events, leaves_events) = Wake::choose_events(state.events.as_slice());
    let beat = Beat::new(wake.clone(), now).events(events).leaves_events(leaves_events);
    let beat = target::aim(core, &heart.config, beat, state.entry.as_ref()).await?;

    let checklist = turn::checklist(core, heart).await;
    let situation = Situation::new()
        .is_disabled(core.beats.off.get("all").await.map_err(store_failed)?.is_some())
        .is_quiet(!heart.config.is_active(
            now,
            &core.config.user_zone(),
            &core.config.session.time_zone,
        ))
        .is_checklist_blank(checklist.as_deref().is_some_and(is_blank_checklist))
        .has_events(!beat.events.is_empty())
        .is_busy(state.entry.is_some_and(|entry| entry.busy))
        .no_route(beat.no_route.clone().filter(|reason| reason != target::BY_CHOICE))
        .visibility(target::visibility(core, &beat));
    let reason = wake.reason_to_skip(&situation);
    let skipped = reason.map(|reason| {
        HeartbeatEvent::new(now, HeartbeatOutcome::Skipped).reason(reason.to_owned())
    });
    let is_retried =
        reason == Some(Situation::BUSY) && (wake.cause != Cause::Tick || situation.has_events);

    let apply = |schedule: &mut Schedule| {
        let current = schedule
            .due(now)
            .filter(|due| due.session == wake.session && schedule.last() == seen.last());
        // A wake that has joined meanwhile may have brought an event.
        let has_joined = current? != wake;
        match &skipped {
            None => schedule.start(beat.clone().leaves_events(leaves_events || has_joined)),
            Some(_) if has_joined => return None,
            Some(_) if is_retried => schedule.postpone(wake, now),
            Some(event) => schedule.skip(wake, event.clone()),
        }
        skipped.clone().filter(|_| !is_retried || wake.tries == 0)
    };
    if let Some(event) = core.beats.change(heart.agent.as_str(), apply).await? {
        core.hub.publish(Event::Heartbeat(event), &[]);
        core.settling.notify_waiters();
    }
    Ok(())
}
