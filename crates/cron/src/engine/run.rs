//! One claim, from the runner's call to the record of it.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cheliped_store::StoreError;
use cheliped_types::FailureKind;
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::claim::{Taken, Task};
use super::lease::Lease;
use super::{Engine, PAUSE, patiently};
use crate::ledger::{Claim, Stored};
use crate::settle::{Ending, Settlement, settle};
use crate::{Report, Slot};

/// How long after the payload's timeout a runner that has not answered is dropped.
const GRACE: Duration = Duration::from_hours(1);
/// The longest run of a job that has lifted its timeout.
const LONGEST_RUN: Duration = Duration::from_hours(7 * 24);
const MAX_RUNNER_TRIES: u32 = 20;
const MAX_STORE_TRIES: u32 = 5;
const MAX_PAUSE: Duration = Duration::from_secs(30);

impl Engine {
    /// If this gives up, the lease lapses and the claim is taken again.
    pub(super) async fn work(&self, Taken { lease, since, claim, task }: Taken) {
        let work = async {
            let ending = match task {
                Task::Run(slot, started) => {
                    self.runner.changed(*started);
                    self.run(&claim, &slot).await
                }
                Task::Record(ending) => *ending,
            };
            // Alerts go first: after the record, a crash would lose them.
            let alerts = || self.alert(&lease, &ending);
            if let Err(error) = persist(MAX_STORE_TRIES, alerts).await {
                tracing::error!(job = lease.job_id, %error, "cannot send a cron job's alert");
            }
            ending
        };
        let ending = tokio::select! {
            biased;
            () = self.hold(&lease, since) => None,
            ending = work => Some(ending),
        };
        let Some(ending) = ending else {
            return tracing::warn!(job = lease.job_id, "a cron job's run has lost its lease");
        };
        let record = || patiently(self.record(&lease, &ending));
        if let Err(error) = persist(MAX_STORE_TRIES, record).await {
            tracing::warn!(job = lease.job_id, %error, "cannot record a cron job's run");
        }
    }

    async fn run(&self, claim: &Claim, slot: &Slot) -> Ending {
        let limit =
            slot.job.payload.timeout().map_or(LONGEST_RUN, |time| time.saturating_add(GRACE));
        let offers = persist(MAX_RUNNER_TRIES, || self.runner.run(slot.clone()));
        let report = match timeout(limit, AssertUnwindSafe(offers).catch_unwind()).await {
            Ok(Ok(Ok(report))) => report,
            Ok(Ok(Err(error))) => Report::failed(FailureKind::Unknown, error.to_string()),
            Ok(Err(_)) => Report::failed(FailureKind::Crashed, "the job's runner panicked"),
            Err(_) => {
                Report::failed(FailureKind::Limit, "the run overran its timeout, and was dropped")
            }
        };
        let mut ending = Ending { report, at: self.clock.now(), resume_after: None };
        self.post_result(&slot.job, claim, &mut ending).await;
        ending.at = self.clock.now();
        ending
    }

    /// `None` if the lease has been lost.
    fn settlement(&self, lease: &Lease, mut stored: Stored, ending: &Ending) -> Option<Settlement> {
        let claim = lease.claim(&mut stored)?.clone();
        Some(settle(stored, &claim, ending, &self.config))
    }

    async fn alert(&self, lease: &Lease, ending: &Ending) -> Result<(), StoreError> {
        let stored = patiently(self.ledger.load(&lease.job_id)).await?;
        let settlement = stored.and_then(|stored| self.settlement(lease, stored.value, ending));
        for notice in settlement.into_iter().flat_map(|settlement| settlement.notices) {
            self.send(notice).await?;
        }
        Ok(())
    }

    async fn record(&self, lease: &Lease, ending: &Ending) -> Result<(), StoreError> {
        let decide = |stored: Option<Stored>| {
            let settlement = stored.and_then(|stored| self.settlement(lease, stored, ending));
            settlement.map(|settlement| (settlement.change, settlement.events)).unzip()
        };
        let events = self.ledger.update(&lease.job_id, decide).await?;
        events.into_iter().flatten().for_each(|event| self.runner.changed(event));
        Ok(())
    }
}

/// Calls `step` until it works, `tries` times at most, with growing pauses.
async fn persist<T, Step: Future<Output = Result<T, StoreError>>>(
    tries: u32,
    step: impl Fn() -> Step,
) -> Result<T, StoreError> {
    let mut pause = PAUSE;
    for _ in 1..tries {
        match step().await {
            Err(error) => tracing::debug!(%error, "a step of a cron job will be tried again"),
            done => return done,
        }
        sleep(pause).await;
        pause = (2 * pause).min(MAX_PAUSE);
    }
    step().await
}
