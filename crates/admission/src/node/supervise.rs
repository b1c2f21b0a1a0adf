//! One attempt from claim to finish: keeping its lease alive, and stopping it when it must stop.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::pin::pin;

use cheliped_types::{Failure, FailureKind, TurnOutcome, TurnStatus};
use futures::FutureExt;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::{Instrument, field};

use crate::draft::Stop;
use crate::{Attempt, LedgerError};

/// The times by which an attempt must stop.
#[derive(Clone, Copy)]
pub(super) struct Term {
    /// Unless its lease is renewed before.
    pub(super) stop_at: Instant,
    pub(super) deadline: Option<Instant>,
}

pub(super) async fn supervise(attempt: &Attempt, term: Term) {
    let (slot, lease) = (&attempt.slot, attempt.lease());
    let span = tracing::debug_span!(
        "run",
        run = %lease.run,
        session = %attempt.run().session,
        attempt = lease.token,
        outcome = field::Empty,
    );
    let (report, stop) = execute(attempt, term).instrument(span.clone()).await;
    span.record("outcome", outcome(report.as_ref(), stop));
    match slot.persist(|draft| draft.finish(&lease, report.as_ref(), stop)).await {
        Ok(()) | Err(LedgerError::Fenced) => {}
        Err(error) => tracing::warn!(run = %lease.run, %error, "cannot store the end of a run"),
    }
    slot.node.executor.released(&lease.run);
}

/// How an attempt went, in a word.
fn outcome(report: Option<&TurnOutcome>, stop: Option<Stop>) -> &'static str {
    match (report.map(|report| &report.status), stop) {
        (_, Some(Stop::Abort)) => "aborted",
        (Some(TurnStatus::Completed), _) => "ok",
        (Some(TurnStatus::Failed(_)), _) => "error",
        (Some(TurnStatus::Parked(_)), _) => "parked",
        (_, Some(Stop::Deadline)) => "timeout",
        _ => "interrupted",
    }
}

async fn execute(attempt: &Attempt, term: Term) -> (Option<TurnOutcome>, Option<Stop>) {
    let node = &attempt.slot.node;
    let mut work = pin!(report(attempt));
    let deadline = async {
        match term.deadline {
            Some(deadline) => sleep_until(deadline).await,
            None => pending().await,
        }
    };
    // The work comes last: after a long pause of the process, it must not go on under a dead lease.
    let stop = tokio::select! {
        biased;
        stop = hold_lease(attempt, term.stop_at) => stop,
        () = deadline => Stop::Deadline,
        () = node.halting.cancelled() => Stop::Shutdown,
        report = &mut work => return (report, None),
    };
    attempt.cancellation().cancel();
    (timeout(node.config.grace(), work).await.ok().flatten(), Some(stop))
}

async fn report(attempt: &Attempt) -> Option<TurnOutcome> {
    let work = async { attempt.slot.node.executor.execute(attempt).await };
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(Ok(outcome)) => Some(outcome),
        Ok(Err(LedgerError::Fenced)) => None,
        Ok(Err(error)) => {
            tracing::warn!(run = %attempt.run().key(), %error, "an attempt gave up");
            None
        }
        Err(_panic) => {
            let failure = Failure::new(
                FailureKind::Crashed,
                "The run panicked. The gateway's log has the details.",
            );
            Some(TurnOutcome::new(TurnStatus::Failed(failure)))
        }
    }
}

/// Renews the lease until the run is aborted or the lease cannot be kept.
async fn hold_lease(attempt: &Attempt, mut stop_at: Instant) -> Stop {
    let (slot, lease) = (&attempt.slot, attempt.lease());
    let config = &slot.node.config;
    let good_for = config.lease - config.grace();
    loop {
        let round = async {
            let renew_at = stop_at.checked_sub(good_for - config.lease / 3).unwrap_or(stop_at);
            // A store error is left to the renewal, which has to get through in any case.
            while !matches!(slot.is_stopping(&lease).await, Ok(true) | Err(LedgerError::Fenced)) {
                if timeout_at(renew_at, slot.driver.wake.notified()).await.is_err()
                    || renew_at <= Instant::now()
                {
                    let asked_at = Instant::now();
                    let renewed = slot.persist(|draft| draft.renew(&lease)).await;
                    return renewed.map(|()| asked_at + good_for).map_err(|_| Stop::LeaseLost);
                }
            }
            Err(Stop::Abort)
        };
        match timeout_at(stop_at, round).await {
            Ok(Ok(renewed_until)) => stop_at = renewed_until,
            Ok(Err(stop)) => return stop,
            Err(_) => return Stop::LeaseLost,
        }
    }
}
