//! Takes a job that is due, or records that its slot was missed.

use std::time::Duration;

use cheliped_protocol::wire::{CronAction, CronEvent, CronRun};
use cheliped_store::StoreError;
use cheliped_types::{FailureKind, Timestamp};
use tokio::time::Instant;

use super::Engine;
use super::lease::{LEASE, Lease, has_lapsed};
use crate::ledger::{Claim, IndexKey, Stored};
use crate::settle::{Ending, event};
use crate::{Report, Slot};

/// How often one slot is offered, so that a job that brings its process down does not loop.
const MAX_OFFERS: u32 = 5;

/// A claim that this node holds.
#[derive(Debug)]
pub(super) struct Taken {
    pub(super) lease: Lease,
    /// When the lease was asked for.
    pub(super) since: Instant,
    pub(super) claim: Claim,
    pub(super) task: Task,
}

#[derive(Debug)]
pub(super) enum Task {
    /// Offer the slot to the runner, after this event.
    Run(Box<Slot>, Box<CronEvent>),
    /// Only record this.
    Record(Box<Ending>),
}

impl Engine {
    /// `None` if the job under `key` turns out to need nothing, or another node was faster.
    pub(super) async fn claim(&self, key: &IndexKey) -> Result<Option<Taken>, StoreError> {
        let decide = |stored: Option<Stored>| {
            let (stored, taken) = stored.and_then(|stored| self.take(stored)).unzip();
            (stored.map(Into::into), taken)
        };
        match self.ledger.update(key.id(), decide).await {
            Ok(None) | Err(StoreError::Damaged(_)) => self.ledger.tidy(key).await.map(|()| None),
            other => other,
        }
    }

    fn take(&self, mut stored: Stored) -> Option<(Stored, Taken)> {
        let (since, now) = (Instant::now(), self.clock.now());
        let (mut claim, is_asked_for) = match stored.claim.take() {
            Some(claim) if !has_lapsed(claim.until, now) => return None,
            Some(claim) => {
                let is_asked_for = claim.offers == 0;
                (claim, is_asked_for)
            }
            None if !self.config.is_enabled() => return None,
            None => (Claim::scheduled(&stored.job.id, stored.overdue(now)?), false),
        };
        claim.offers = claim.offers.saturating_add(1);
        claim.until = now + LEASE;

        let ending = if claim.offers > MAX_OFFERS {
            let cause =
                format!("the run was interrupted {MAX_OFFERS} times, and has been given up");
            let report = Report::failed(FailureKind::Crashed, cause);
            Some(Ending { report, at: now, resume_after: None })
        } else if claim.slot.is_none() && claim.advances && !is_asked_for {
            self.missed(&stored, claim.due_at, now)
        } else {
            None
        };
        let task = match ending {
            Some(ending) => Task::Record(Box::new(ending)),
            None => {
                let (job, authority) = (stored.view(), stored.authority.clone());
                let fresh = Slot::new(job, authority, &claim.run_id, claim.due_at, now);
                let slot = claim.slot.get_or_insert(Box::new(fresh)).clone();
                stored.claim = Some(claim.clone());
                let run = CronRun::new().run_id(slot.run_id.clone()).run_at_ms(slot.started_at);
                Task::Run(slot, Box::new(event(CronAction::Started, &stored, run)))
            }
        };
        stored.claim = Some(claim.clone());
        let (job_id, run_id) = (stored.job.id.clone(), claim.run_id.clone());
        let lease = Lease { job_id, run_id, offer: claim.offers };
        Some((stored, Taken { lease, since, claim, task }))
    }

    /// How a slot ends if it is too late to run it.
    fn missed(&self, stored: &Stored, due_at: Timestamp, now: Timestamp) -> Option<Ending> {
        let job = &stored.job;
        let limit = job.max_lateness_ms.map(|ms| now - Duration::from_millis(ms));
        let skips = self.config.skip_missed_jobs && !job.schedule.is_once();
        let oldest_wanted = limit.max(skips.then_some(self.started_at.min(now)))?;
        (due_at < oldest_wanted).then(|| Ending {
            report: Report::skipped(format!("missed: {} s late", now.since(due_at).as_secs())),
            at: now,
            resume_after: Some(oldest_wanted - Duration::from_millis(1)),
        })
    }
}
