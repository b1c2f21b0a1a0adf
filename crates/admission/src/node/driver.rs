//! The task that runs one session's runs, one after another, for as long as it has any.
//!
//! It keeps no plan. Each time round it reads the session and does the next thing, so a commit of
//! unknown outcome, a takeover and a restart all need no code of their own.

use std::pin::pin;
use std::sync::Arc;

use cheliped_types::Lease;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::clocks::instant_of;
use super::lanes::LanePermit;
use super::supervise::supervise;
use super::{Read, Slot};
use crate::{Attempt, Draft, LedgerError, RunState};

#[derive(Default)]
pub(super) struct Driver {
    state: Mutex<State>,
    pub(super) wake: Notify,
}

#[derive(Default)]
struct State {
    running: bool,
    /// The session may have changed since the task last read it.
    is_stale: bool,
    /// The lane permit that was taken for a run claimed at its admission.
    offered: Option<LanePermit>,
}

enum Next {
    Idle,
    WaitUntil(Instant),
    /// The first run is ours already, or is due.
    Run {
        lane: String,
        tenant: String,
    },
}

impl Driver {
    pub(super) fn is_running(&self) -> bool {
        self.state.lock().running
    }

    pub(super) fn offer(&self, permit: Option<LanePermit>) {
        if permit.is_some() {
            self.state.lock().offered = permit;
        }
    }
}

impl Slot {
    /// Makes the driver look at the session, and starts it if it is not running.
    pub(super) fn drive(self: &Arc<Self>) {
        let mut state = self.driver.state.lock();
        state.is_stale = true;
        if std::mem::replace(&mut state.running, true) {
            self.driver.wake.notify_one();
        } else {
            drop(state);
            self.node.spawn(self.clone().work());
        }
    }

    async fn work(self: Arc<Self>) {
        let mut spent = None;
        loop {
            self.driver.state.lock().is_stale = false;
            let busy = self.step(&mut spent).await.unwrap_or_else(|error| {
                tracing::warn!(session = %self.key, %error, "leaving the session to the next sweep");
                false
            });
            let mut state = self.driver.state.lock();
            if !busy && !state.is_stale {
                *state = State::default();
                return;
            }
        }
    }

    /// Does the next thing, and says whether there was one. `spent` is the lease of the last
    /// attempt, under which nothing may be executed again.
    async fn step(self: &Arc<Self>, spent: &mut Option<Lease>) -> Result<bool, LedgerError> {
        let (lane, tenant) = match self.next(spent).await? {
            Next::Idle => return Ok(false),
            Next::Run { lane, tenant } => (lane, tenant),
            Next::WaitUntil(due) => {
                self.driver.state.lock().offered = None;
                tokio::select! {
                    biased;
                    () = self.node.draining.cancelled() => {}
                    () = self.driver.wake.notified() => {}
                    () = sleep_until(due) => {}
                }
                return Ok(true);
            }
        };
        let Some(_permit) = self.enter(&lane, &tenant, spent).await? else { return Ok(true) };
        let claimed = self.persist(|draft| {
            let same_lane = draft.head().is_some_and(|head| head.request.lane_name() == lane);
            if same_lane && !self.node.draining.is_cancelled() {
                draft.claim(self.node.id);
            }
            let stop_at = self.our_term(draft, spent).filter(|_| same_lane);
            Ok(stop_at
                .zip(draft.head().cloned())
                .map(|claim| (claim, draft.session().state().clone())))
        });
        if let Some(((stop_at, run), session)) = claimed.await? {
            self.driver.state.lock().offered = None;
            *spent = Some(run.lease());
            // Boxed, so that a session that only waits does not take the room of an attempt.
            Box::pin(supervise(&Attempt::new(self.clone(), run, session), stop_at)).await;
        }
        Ok(true)
    }

    async fn next(self: &Arc<Self>, spent: &Option<Lease>) -> Result<Next, LedgerError> {
        self.persist(|draft| {
            let (Some(head), Some(due_at)) = (draft.head(), draft.due_at()) else {
                return Ok(Next::Idle);
            };
            let request = &head.request;
            let run =
                Next::Run { lane: request.lane_name().into(), tenant: request.tenant().into() };
            Ok(match self.our_term(draft, spent) {
                Some(_) => run,
                None if self.node.draining.is_cancelled() => Next::Idle,
                None if due_at <= draft.now() => run,
                // A run may be parked for days. A wake-up or a sweep gives it a driver again.
                None if head.is_parked() && due_at > draft.now() + self.node.config().poll => {
                    Next::Idle
                }
                None => Next::WaitUntil(instant_of(due_at, draft.now())),
            })
        })
        .await
    }

    /// When work on the first run must stop, if this node holds a lease on it that is unspent and
    /// still good.
    fn our_term(&self, draft: &Draft, spent: &Option<Lease>) -> Option<Instant> {
        let head = draft.head()?;
        let now = draft.now();
        let RunState::Running { node, expires_at } = head.state else { return None };
        let stop_at = expires_at - self.node.config().grace();
        (node == self.node.id && now < stop_at && Some(head.lease()) != *spent)
            .then(|| instant_of(stop_at, now))
    }

    /// Waits for a permit of `lane`, unless the session stops wanting one.
    async fn enter(
        self: &Arc<Self>,
        lane: &str,
        tenant: &str,
        spent: &Option<Lease>,
    ) -> Result<Option<LanePermit>, LedgerError> {
        // Kept across wake-ups, so that the session does not lose its position in the queue.
        let mut entering = pin!(self.node.lanes.enter(lane, tenant));
        loop {
            let offered = self.driver.state.lock().offered.take();
            if let Some(permit) = offered.filter(|permit| permit.lane() == lane) {
                return Ok(Some(permit));
            }
            tokio::select! {
                biased;
                permit = &mut entering => return Ok(permit),
                () = self.driver.wake.notified() => {}
                () = self.node.draining.cancelled(), if !self.node.draining.is_cancelled() => {}
            }
            let next = self.next(spent).await?;
            if !matches!(next, Next::Run { lane: wanted, .. } if wanted == lane) {
                return Ok(None);
            }
        }
    }

    /// Whether the run under `lease` has been told to stop.
    pub(super) async fn is_stopping(self: &Arc<Self>, lease: &Lease) -> Result<bool, LedgerError> {
        self.transact(Read::Cached, |draft| Ok(draft.held(lease)?.stopping.is_some())).await
    }
}
