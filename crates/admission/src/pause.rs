//! The times in which a started run stood still.

use cheliped_types::{Timestamp, record, words};

use crate::{Run, RunState};

const MAX_KEPT: usize = 32;

record! {
    /// The time between two attempts at a run.
    #[derive(Copy)]
    pub struct Pause {
        /// Why the earlier attempt ended.
        cause: PauseCause,
        /// When it ended. After a crash, that is when it last renewed its lease.
        from: Timestamp,
        /// When the run went on.
        until: Timestamp,
    }
}

words! {
    /// Why a run stood still.
    pub enum PauseCause {
        /// It waited for an approval or a deferred result.
        Parked = "parked",
        /// It waited for a provider to come back.
        Outage = "outage",
        /// Its node died, or lost its lease.
        Crash = "crash",
        /// Its node shut down, or gave it back after an error.
        Handover = "handover",
    }
}

impl Run {
    /// The pause that the run is in, up to `now`, unless an attempt is at work or none has begun.
    pub fn current_pause(&self, now: Timestamp) -> Option<Pause> {
        let cause = match self.state {
            RunState::Parked { .. } if self.parked_by == Some(self.token) => PauseCause::Parked,
            RunState::Parked { .. } => PauseCause::Outage,
            RunState::Running { expires_at, .. } if expires_at <= now => PauseCause::Crash,
            RunState::Queued { .. } if self.token > 0 => PauseCause::Handover,
            _ => return None,
        };
        Some(Pause::new(cause, self.changed_at.unwrap_or(self.accepted_at), now))
    }

    /// Notes the current pause as over.
    pub(crate) fn end_pause(&mut self, now: Timestamp) {
        self.pauses.extend(self.current_pause(now));
        self.pauses.drain(..self.pauses.len().saturating_sub(MAX_KEPT));
    }
}
