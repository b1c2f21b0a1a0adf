//! Takes a job that is due, or records that its slot was missed.

use std::time::Duration;

use cheliped_store::StoreError;
use cheliped_types::{FailureKind, Timestamp};
use tokio::time::Instant;

use super::lease::{LEASE, Lease, has_lapsed};
use super::{Engine, Snapshot};
use crate::settle::{Outcome, event};
use crate::storage::{Claim, IndexKey, JobEntry};
use crate::{CronAction, CronEvent, CronRun, Report, Slot};

/// A claim that this node holds.
#[derive(Debug)]
pub(super) struct ClaimedJob {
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
    Record(Box<Outcome>),
}

impl Engine {
    /// `None` if the job under `key` turns out to need nothing, or another node was faster.
    pub(super) async fn claim(
        &self,
        key: &IndexKey,
        snapshot: &Snapshot,
    ) -> Result<Option<ClaimedJob>, StoreError> {
        let decide = |stored: Option<JobEntry>| {
            let (stored, taken) = stored.and_then(|stored| self.take(stored, snapshot)).unzip();
            (stored.map(Into::into), taken)
        };
        match self.store.update(key.id(), decide).await {
            Ok(None) | Err(StoreError::Damaged(_)) => self.store.tidy(key).await.map(|()| None),
            other => other,
        }
    }

    fn take(&self, mut stored: JobEntry, snapshot: &Snapshot) -> Option<(JobEntry, ClaimedJob)> {
        let since = Instant::now();
        let now = self.clock.now();
        let (mut claim, is_asked_for) = match stored.claim.take() {
            Some(claim) if !has_lapsed(claim.until, now) => return None,
            Some(claim) => {
                let is_asked_for = claim.offers == 0;
                (claim, is_asked_for)
            }
            None if !snapshot.settings.config.is_enabled() => return None,
            None => (Claim::scheduled(&stored, stored.overdue(now)?), false),
        };
        claim.offers = claim.offers.saturating_add(1);
        claim.until = now + LEASE;

        let most = snapshot.settings.max_offers;
        let outcome = if claim.offers > most {
            let cause = format!("the run was interrupted {most} times, and has been given up");
            let report = Report::failed(FailureKind::Crashed, cause);
            Some(Outcome { report, at: now, resume_after: None })
        } else if claim.slot.is_none() && claim.advances && !is_asked_for {
            snapshot.missed(&stored, claim.due_at, now)
        } else {
            None
        };
        let task = match outcome {
            Some(outcome) => Task::Record(Box::new(outcome)),
            None => {
                let job = stored.view();
                let authority = stored.authority.clone();
                let fresh = Slot::new(job, authority, &claim.run_id, claim.due_at, now);
                let slot = claim.slot.get_or_insert(Box::new(fresh)).clone();
                stored.claim = Some(claim.clone());
                let run = CronRun::new().run_id(slot.run_id.clone()).run_at_ms(slot.started_at);
                Task::Run(slot, Box::new(event(CronAction::Started, &stored, run)))
            }
        };
        stored.claim = Some(claim.clone());
        let job_id = stored.job.id.clone();
        let run_id = claim.run_id.clone();
        let lease = Lease { job_id, run_id, offer: claim.offers };
        Some((stored, ClaimedJob { lease, since, claim, task }))
    }
}

impl Snapshot {
    /// How a slot ends if it is too late to run it.
    fn missed(&self, stored: &JobEntry, due_at: Timestamp, now: Timestamp) -> Option<Outcome> {
        let job = &stored.job;
        let limit = job.max_lateness_ms.map(|ms| now - Duration::from_millis(ms));
        let skips = self.settings.config.skip_missed_jobs && !job.schedule.is_once();
        let oldest_wanted = limit.max(skips.then_some(self.up_since.min(now)))?;
        (due_at < oldest_wanted).then(|| Outcome {
            report: Report::skipped(format!("missed: {} s late", now.since(due_at).as_secs())),
            at: now,
            resume_after: Some(oldest_wanted - Duration::from_millis(1)),
        })
    }
}
