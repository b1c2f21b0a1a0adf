//! The ledger's rules, as pure changes to one session and its open runs.
//!
//! A session's open runs are in order, and only the first of them ever holds a lease.

mod admit;
mod calls;
mod claim;
mod end;
mod lease;

use std::sync::Arc;

use cheliped_delivery::Delivery;
use cheliped_sessions::{SessionDraft, SessionKey, SessionState};
use cheliped_store::Versioned;
use cheliped_types::Timestamp;

pub(crate) use self::lease::Stop;
use crate::{Commit, LedgerConfig, Run, RunState, Snapshot, Visibility};

/// Whether a node takes new runs.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Intake {
    /// The node takes runs, except from the tenants that are `crowding` it.
    Open {
        crowding: Vec<String>,
    },
    Overloaded,
    Draining,
}

/// A session and its open runs while they are being changed, inside
/// [`Ledger::transact`](crate::Ledger::transact).
///
/// ```
/// use cheliped_admission::{AbortReason, Draft, LedgerError, Run, RunRequest};
///
/// /// Replaces whatever the session is doing with `request`, in one commit.
/// fn replace(draft: &mut Draft, request: &RunRequest) -> Result<Run, LedgerError> {
///     draft.abort(AbortReason::Interrupt, |_| true);
///     draft.admit(request.clone())
/// }
/// ```
#[derive(Debug)]
pub struct Draft {
    config: Arc<LedgerConfig>,
    intake: Intake,
    session: SessionDraft,
    /// The runs that were open at the start, then the new ones. Those that end stay in place.
    runs: Vec<Run>,
    deliveries: Vec<Delivery>,
}

/// A draft that is ready to be committed.
pub(crate) struct Sealed {
    pub(crate) commit: Commit,
    /// What the store holds after the commit.
    pub(crate) after: Snapshot,
    pub(crate) ended: Vec<Run>,
}

impl Draft {
    pub(crate) fn new(
        key: SessionKey,
        base: Snapshot,
        config: Arc<LedgerConfig>,
        intake: Intake,
    ) -> Self {
        let Snapshot { now, session, mut runs } = base;
        runs.iter_mut().for_each(|run| run.follow_clock(now));
        let session = SessionDraft::new(key, session, now);
        Self { config, intake, session, runs, deliveries: Vec::new() }
    }

    /// The session, with the changes so far.
    pub fn session(&self) -> &SessionDraft {
        &self.session
    }

    /// The session, to change its entry or its events. Its transcript belongs to the runs: reset
    /// and delete it through the draft's own methods.
    pub fn session_mut(&mut self) -> &mut SessionDraft {
        &mut self.session
    }

    /// The session's open runs, in order.
    pub fn open_runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter().filter(|run| run.is_open())
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.session.now()
    }

    pub(crate) fn head(&self) -> Option<&Run> {
        self.open_runs().next()
    }

    fn head_mut(&mut self) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.is_open())
    }

    /// When the first open run can be claimed.
    pub(crate) fn due_at(&self) -> Option<Timestamp> {
        let head = self.head()?;
        match head.state {
            RunState::Running { expires_at, .. } => Some(expires_at),
            RunState::Queued { ready_at } => Some(self.quiet_at(head, ready_at)),
            RunState::Parked { until } => Some(until),
            RunState::Merged { .. } | RunState::Ended(_) => None,
        }
    }

    /// The commit that turns `base` into this draft, unless they are the same.
    pub(crate) fn seal(mut self, base: &Snapshot) -> Option<Sealed> {
        let now = self.now();
        for (run, old) in self.runs.iter_mut().zip(&base.runs) {
            if run.state != old.state {
                run.changed_at = run.is_open().then_some(now);
            }
        }
        let mut due_at = self.due_at();
        for run in &mut self.runs {
            run.due_at = if run.is_open() { due_at.take() } else { None };
        }
        let busy = self.open_runs().any(|run| run.request.visibility != Visibility::Internal);
        if self.session.entry().is_some_and(|entry| entry.busy != busy) {
            self.session.entry_mut().busy = busy;
        }
        let before = base.session.as_ref().map(|stored| &stored.value);
        if self.runs == base.runs
            && self.session.state() == before.unwrap_or(&SessionState::default())
        {
            return None;
        }

        let (open, ended): (Vec<_>, Vec<_>) = self.runs.iter().cloned().partition(Run::is_open);
        let state = self.session.state();
        if open.is_empty()
            && !ended.iter().any(|run| run.unsettled)
            && state.entry.is_none()
            && state.log.start == 0
            && state.events.as_slice().is_empty()
        {
            // Only internal runs have used this key, and nobody can read what they wrote.
            self.session.erase();
        }
        let mut commit = Commit::new(self.session.into_write());
        if !open.is_empty() {
            // Open runs need the session's version even when its state is empty.
            commit.session.next.get_or_insert_with(|| Versioned::fresh(SessionState::default()));
        }
        commit.new_runs = self.runs.split_off(base.runs.len());
        let compared = self.runs.into_iter().zip(&base.runs);
        commit.changed_runs =
            compared.filter(|(run, old)| run != *old).map(|(run, _)| run).collect();
        commit.deliveries = self.deliveries;
        let after = Snapshot::new(now, commit.session.next.clone(), open);
        Some(Sealed { commit, after, ended })
    }
}
