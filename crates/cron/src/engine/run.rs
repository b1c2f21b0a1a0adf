//! One claim, from the runner's call to the record of it.

use std::convert::Infallible;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cheliped_store::{Stopwatch, StoreError};
use cheliped_types::{Backoff, FailureKind};
use futures::FutureExt;
use tokio::time::sleep;

use super::claim::{ClaimedJob, Task};
use super::lease::Lease;
use super::notify::{post_result, result_webhook, send_alert};
use super::{Engine, PAUSE, with_store_timeout};
use crate::settle::{Outcome, Settlement, settle};
use crate::storage::{Claim, JobEntry};
use crate::{Report, SchedulerSettings, Slot};

/// How long after the payload's timeout a runner that has not answered is dropped.
const GRACE: Duration = Duration::from_hours(1);
/// The longest run of a job that has lifted its timeout.
const LONGEST_RUN: Duration = Duration::from_hours(7 * 24);
const MAX_RUNNER_TRIES: u32 = 20;
const MAX_STORE_TRIES: u32 = 5;
const RETRY_BACKOFF: Backoff = Backoff::new(PAUSE, Duration::from_secs(30));

impl Engine {
    /// Runs and records a claim under the `settings` with which it was taken. If that fails,
    /// the lease lapses and the claim is taken again.
    pub(super) async fn work(
        &self,
        ClaimedJob { lease, since, claim, task }: ClaimedJob,
        settings: &SchedulerSettings,
    ) {
        let work = async {
            let outcome = match task {
                Task::Run(slot, started) => {
                    settings.runner.changed(*started);
                    self.run(&claim, &slot, settings).await
                }
                Task::Record(outcome) => *outcome,
            };
            // Alerts go first: after the record, a crash would lose them.
            let alerts = || self.alert(&lease, &outcome, settings);
            if let Err(error) = retry(MAX_STORE_TRIES, alerts).await {
                tracing::error!(job = lease.job_id, %error, "cannot send a cron job's alert");
            }
            outcome
        };
        let outcome = tokio::select! {
            biased;
            () = self.hold(&lease, since) => None,
            outcome = work => Some(outcome),
        };
        let Some(outcome) = outcome else {
            return tracing::warn!(job = lease.job_id, "a cron job's run has lost its lease");
        };
        let record = || with_store_timeout(self.record(&lease, &outcome, settings));
        if let Err(error) = retry(MAX_STORE_TRIES, record).await {
            tracing::warn!(job = lease.job_id, %error, "cannot record a cron job's run");
        }
    }

    async fn run(&self, claim: &Claim, slot: &Slot, settings: &SchedulerSettings) -> Outcome {
        let limit =
            slot.job.payload.timeout().map_or(LONGEST_RUN, |time| time.saturating_add(GRACE));
        let offers = retry(MAX_RUNNER_TRIES, || settings.runner.run(slot.clone()));
        let work = async {
            tokio::select! {
                biased;
                report = offers => report,
                never = self.leave_place_when_waiting(slot, settings) => match never {},
            }
        };
        let report =
            match Stopwatch::start().within(limit, AssertUnwindSafe(work).catch_unwind()).await {
                Some(Ok(Ok(report))) => report,
                Some(Ok(Err(error))) => Report::failed(FailureKind::Unknown, error.to_string()),
                Some(Err(_)) => Report::failed(FailureKind::Crashed, "the job's runner panicked"),
                None => Report::failed(
                    FailureKind::Limit,
                    "the run overran its timeout, and was dropped",
                ),
            };
        let mut outcome = Outcome { report, at: self.clock.now(), resume_after: None };
        if let Some(url) = result_webhook(&slot.job) {
            self.leave_place(slot);
            post_result(settings, url, &slot.job, claim, &mut outcome).await;
        }
        outcome.at = self.clock.now();
        outcome
    }

    async fn leave_place_when_waiting(
        &self,
        slot: &Slot,
        settings: &SchedulerSettings,
    ) -> Infallible {
        settings.runner.waiting(slot).await;
        self.leave_place(slot);
        pending().await
    }

    fn leave_place(&self, slot: &Slot) {
        self.activity.waiting.lock().insert(slot.job.id.clone());
        self.activity.wake.notify_one();
    }

    /// `None` if the lease has been lost.
    fn settlement(
        lease: &Lease,
        mut stored: JobEntry,
        outcome: &Outcome,
        settings: &SchedulerSettings,
    ) -> Option<Settlement> {
        let claim = lease.claim(&mut stored)?.clone();
        Some(settle(stored, &claim, outcome, &settings.config))
    }

    async fn alert(
        &self,
        lease: &Lease,
        outcome: &Outcome,
        settings: &SchedulerSettings,
    ) -> Result<(), StoreError> {
        let stored = with_store_timeout(self.store.load(&lease.job_id)).await?;
        let settlement =
            stored.and_then(|stored| Self::settlement(lease, stored.value, outcome, settings));
        for notice in settlement.into_iter().flat_map(|settlement| settlement.notices) {
            send_alert(settings, notice).await?;
        }
        Ok(())
    }

    async fn record(
        &self,
        lease: &Lease,
        outcome: &Outcome,
        settings: &SchedulerSettings,
    ) -> Result<(), StoreError> {
        let decide = |stored: Option<JobEntry>| {
            let settlement =
                stored.and_then(|stored| Self::settlement(lease, stored, outcome, settings));
            settlement.map(|settlement| (settlement.change, settlement.events)).unzip()
        };
        let events = self.store.update(&lease.job_id, decide).await?;
        events.into_iter().flatten().for_each(|event| settings.runner.changed(event));
        Ok(())
    }
}

/// Calls `step` until it works, `tries` times at most, with growing pauses.
async fn retry<T, Step: Future<Output = Result<T, StoreError>>>(
    tries: u32,
    step: impl Fn() -> Step,
) -> Result<T, StoreError> {
    for retries in 0..tries.saturating_sub(1) {
        match step().await {
            Err(error) => tracing::debug!(%error, "a step of a cron job will be tried again"),
            done => return done,
        }
        sleep(RETRY_BACKOFF.delay(retries)).await;
    }
    step().await
}
