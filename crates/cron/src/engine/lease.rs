//! The right to work on a claim, which lapses unless it is renewed.

use std::time::Duration;

use cheliped_store::StoreError;
use cheliped_types::Timestamp;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Engine, PAUSE};
use crate::ledger::{Claim, Stored};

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
    pub(super) fn claim<'a>(&self, stored: &'a mut Stored) -> Option<&'a mut Claim> {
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
    pub(super) async fn hold(&self, lease: &Lease, mut since: Instant) {
        let mut renew_at = since + RENEW_EVERY;
        loop {
            let renewal = async {
                sleep_until(renew_at).await;
                (Instant::now(), self.extend(lease, self.clock.now() + LEASE).await)
            };
            match timeout_at(since + LEASE - MARGIN, renewal).await {
                Ok((asked_at, Ok(true))) => (since, renew_at) = (asked_at, asked_at + RENEW_EVERY),
                Ok((_, Err(error))) => {
                    tracing::warn!(job = lease.job_id, %error, "cannot renew a cron job's lease");
                    renew_at = Instant::now() + PAUSE;
                }
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    /// Makes `lease` end at `until`, and says whether it still held.
    pub(super) async fn extend(&self, lease: &Lease, until: Timestamp) -> Result<bool, StoreError> {
        let extended = |mut stored: Stored| {
            lease.claim(&mut stored)?.until = until;
            Some(stored.into())
        };
        let decide = |stored: Option<Stored>| {
            let change = stored.and_then(extended);
            let is_held = change.is_some();
            (change, is_held)
        };
        self.ledger.update(&lease.job_id, decide).await
    }
}
