//! The task that follows one agent's stored schedule.
//!
//! Every node follows every agent. A compare-and-set starts a beat and another ends it, and the
//! work between them can be redone, so it does not matter which node does it, or how many do.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{BoxError, Clock};
use cheliped_types::Backoff;
use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::beat::{Beat, Cause, Wake};
use crate::event::{HeartbeatEvent, HeartbeatOutcome};
use crate::gate::Situation;
use crate::reason::SkipReason;
use crate::roster::{Assignment, Roster};
use crate::schedule::Schedule;
use crate::storage::Storage;

/// How soon a node sees what another node has changed or left undone.
const POLL_INTERVAL: Duration = Duration::from_mins(1);
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

pub(crate) struct Driver {
    pub(crate) id: String,
    pub(crate) storage: Arc<Storage>,
    pub(crate) roster: Arc<Roster>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl Driver {
    /// Follows the schedule until the agent is removed or the roster is closed.
    pub(crate) async fn run(self) {
        let mut changes = self.storage.subscribe(&self.id);
        let mut failures = 0_u32;
        while let Some(assignment) = self.roster.assign_or_retire(&self.id) {
            let step = AssertUnwindSafe(self.step(assignment, &mut changes)).catch_unwind();
            let pause = match step.await.unwrap_or_else(|_| Err("the runner panicked".into())) {
                Ok(pause) => {
                    failures = 0;
                    pause
                }
                Err(error) => {
                    let pause = RETRY.delay(failures);
                    tracing::warn!(agent = %self.id, %error, ?pause, "the heartbeat will retry");
                    failures = failures.saturating_add(1);
                    pause
                }
            };
            let _ = timeout(pause, changes.changed()).await;
        }
    }

    /// Does what is due, and returns how long to wait before the next step.
    async fn step(
        &self,
        assignment: Assignment,
        changes: &mut watch::Receiver<()>,
    ) -> Result<Duration, BoxError> {
        let session = assignment.runner.session(&assignment.agent).await?;
        let interval = assignment.agent.config.interval();
        let now = self.clock.now();
        let tick = |schedule: &mut Schedule| {
            schedule.tick(interval, &session, now);
            schedule.clone()
        };
        let schedule = self.storage.update(&self.id, tick).await?;
        let running = match (schedule.beat(), schedule.due(now)) {
            (Some(_), _) => Some(schedule),
            (None, Some(wake)) => self.decide(&assignment, wake, &schedule).await?,
            (None, None) => {
                let deadline = schedule.next_deadline(now);
                return Ok(deadline.map_or(POLL_INTERVAL, |at| at.since(now).min(POLL_INTERVAL)));
            }
        };
        if let Some(schedule) = running {
            self.run_beat(&assignment, &schedule, changes).await?;
        }
        Ok(Duration::ZERO)
    }

    /// Asks the runner about `wake`, and adds the facts that the driver knows.
    async fn prepare(
        &self,
        Assignment { agent, runner }: &Assignment,
        wake: &Wake,
    ) -> Result<(Beat, Situation), BoxError> {
        let now = self.clock.now();
        let (beat, mut situation) = runner.prepare(agent, Beat::new(wake.clone(), now)).await?;
        situation.is_disabled |= self.storage.is_disabled().await?;
        situation.is_quiet |= !agent.is_active(now);
        situation.has_events |= !beat.events.is_empty();
        situation.no_route = situation.no_route.or(beat.no_route);
        Ok((beat, situation))
    }

    /// Starts, skips or postpones `wake`, unless the schedule has moved on from `seen`. Returns the
    /// new schedule if a beat has started.
    async fn decide(
        &self,
        assignment: &Assignment,
        wake: &Wake,
        seen: &Schedule,
    ) -> Result<Option<Schedule>, BoxError> {
        let (beat, situation) = self.prepare(assignment, wake).await?;
        let now = beat.started_at;
        let reason = wake.reason_to_skip(&situation);
        let is_retried =
            reason == Some(SkipReason::Busy) && (wake.cause != Cause::Tick || situation.has_events);

        let apply = |schedule: &mut Schedule| {
            let is_current = schedule.last() == seen.last() && self.roster.may_beat(&self.id);
            let current = schedule.due(now).filter(|due| is_current && due.session == wake.session);
            // A wake that has joined meanwhile may have brought an event.
            let has_joined = current? != wake;
            let Some(reason) = reason else {
                schedule.start(beat.clone().leaves_events(beat.leaves_events || has_joined));
                return Some(Decision::Started(Box::new(schedule.clone())));
            };
            if has_joined {
                return None;
            }
            let event = HeartbeatEvent::new(now, HeartbeatOutcome::Skipped).reason(reason.as_str());
            if is_retried {
                schedule.postpone(wake, now);
            } else {
                schedule.skip(wake, event.clone());
            }
            // A long interval might otherwise miss the active hours every time.
            if let Some(opening) = assignment.agent.next_opening(now).filter(|_| situation.is_quiet)
            {
                schedule.tick_by(opening);
            }
            (!is_retried || wake.tries == 0).then(|| Decision::Skipped(Box::new(event)))
        };
        match self.storage.update(&self.id, apply).await? {
            Some(Decision::Started(schedule)) => return Ok(Some(*schedule)),
            Some(Decision::Skipped(event)) => self.report(assignment, &event),
            None => {}
        }
        Ok(None)
    }

    /// Runs the beat of `schedule` and stores its conclusion, unless the beat ends elsewhere first.
    async fn run_beat(
        &self,
        assignment: &Assignment,
        schedule: &Schedule,
        changes: &mut watch::Receiver<()>,
    ) -> Result<(), BoxError> {
        let Some(beat) = schedule.beat() else { return Ok(()) };
        let conclusion = tokio::select! {
            biased;
            () = self.superseded(beat, changes) => {
                self.storage.notify(&self.id);
                return Ok(());
            }
            conclusion = assignment.runner.run(&assignment.agent, beat, schedule) => conclusion?,
        };
        let now = self.clock.now();
        let finish = |schedule: &mut Schedule| {
            let is_current = schedule.beat() == Some(beat);
            if is_current {
                schedule.finish(&conclusion, now);
            }
            is_current
        };
        if self.storage.update(&self.id, finish).await? {
            self.report(assignment, &conclusion.event);
        }
        Ok(())
    }

    /// Resolves once `beat` is no longer the stored one.
    async fn superseded(&self, beat: &Beat, changes: &mut watch::Receiver<()>) {
        loop {
            let _ = timeout(POLL_INTERVAL, changes.changed()).await;
            match self.storage.schedule(&self.id).await {
                Ok(schedule) if schedule.beat() != Some(beat) => return,
                Ok(_) => {}
                Err(error) => tracing::warn!(agent = %self.id, %error, "cannot read the schedule"),
            }
        }
    }

    fn report(&self, assignment: &Assignment, event: &HeartbeatEvent) {
        assignment.runner.reported(event);
        self.storage.notify(&self.id);
    }
}

/// A stored decision about a wake that leaves the driver more to do.
enum Decision {
    Started(Box<Schedule>),
    Skipped(Box<HeartbeatEvent>),
}
