//! The right to work on a claim, which lapses unless it is renewed.

use std::time::Duration;

use cheliped_store::{LeaseTerm, Renewal, StoreError, hold_lease};
use cheliped_types::Timestamp;
use tokio::time::Instant;

use super::{Engine, PAUSE};
use crate::storage::{Claim, JobEntry};

pub(super) const LEASE: Duration = Duration::from_secs(15);
pub(super) const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A holder stops this long before its lease ends.
const MARGIN: Duration = Duration::from_secs(1);
/// How far the clocks of two nodes may differ.
const MAX_SKEW: Duration = Duration::from_secs(60);

/// Names one taking of one claim.
#[derive(Debug, Clone)]
pub(super) struct Lease {
    pub(super) job_id: String,
    pub(super) run_id: String,
    pub(super) offer: u32,
}

impl Lease {
    /// The job's claim, if this lease still holds it.
    pub(super) fn claim<'a>(&self, stored: &'a mut JobEntry) -> Option<&'a mut Claim> {
        stored.claim.as_mut().filter(|it| it.run_id == self.run_id && it.offers == self.offer)
    }
}

/// A lease that ends further ahead than any could was given before the clock went back. Its holder
/// may be dead, and the job must not wait for the clock to catch up.
pub(super) fn has_lapsed(until: Timestamp, now: Timestamp) -> bool {
    until <= now || until > now + LEASE + MAX_SKEW
}

impl Engine {
    /// Renews `lease`, which was asked for at `since`, and returns when it is lost.
    pub(super) async fn hold(&self, lease: &Lease, since: Instant) {
        let term =
            |asked_at: Instant| LeaseTerm::new(asked_at + RENEW_EVERY, asked_at + LEASE - MARGIN);
        let renew = || async move {
            let asked_at = Instant::now();
            match self.extend(lease, self.clock.now() + LEASE).await {
                Ok(true) => Renewal::Extended(term(asked_at)),
                Ok(false) => Renewal::Lost(()),
                Err(error) => {
                    tracing::warn!(job = lease.job_id, %error, "cannot renew a cron job's lease");
                    Renewal::RetryAfter(PAUSE)
                }
            }
        };
        hold_lease(term(since), renew).await;
    }

    /// Makes `lease` end at `until`, and says whether it still held.
    pub(super) async fn extend(&self, lease: &Lease, until: Timestamp) -> Result<bool, StoreError> {
        let extended = |mut stored: JobEntry| {
            lease.claim(&mut stored)?.until = until;
            Some(stored.into())
        };
        let decide = |stored: Option<JobEntry>| {
            let change = stored.and_then(extended);
            let is_held = change.is_some();
            (change, is_held)
        };
        self.store.update(&lease.job_id, decide).await
    }
}
