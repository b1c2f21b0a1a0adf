//! One attempt from claim to finish: keeping its lease alive, and stopping it when it must stop.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use cheliped_store::{LeaseEnd, LeaseTerm, Renewal, Stopwatch, hold_lease};
use cheliped_types::{Failure, FailureKind, TurnOutcome, TurnStatus};
use futures::FutureExt;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span};

use crate::draft::Stop;
use crate::{Attempt, Draft, LedgerError};

/// Unless its lease is renewed, the attempt must stop at `stop_at`.
pub(super) async fn supervise(attempt: &Attempt, stop_at: Instant) {
    let slot = &attempt.slot;
    let lease = attempt.lease();
    let span = slot.node.executor().map_or_else(Span::none, |it| it.span(attempt.run()));
    let mut watch = Stopwatch::start();
    let (report, stop) = execute(attempt, stop_at, &mut watch).instrument(span.clone()).await;
    let elapsed = watch.elapsed();
    span.record("outcome", outcome(report.as_ref(), stop));
    let finish = |draft: &mut Draft| {
        // The store knows, since a remote worker's steps may have come through another node.
        let has_stepped = draft.held(&lease)?.steps > attempt.run().steps;
        let took = if has_stepped { Duration::ZERO } else { elapsed };
        draft.finish(&lease, report.as_ref(), stop, took)
    };
    match slot.persist(finish).await {
        Ok(()) | Err(LedgerError::Fenced) => {}
        Err(error) => tracing::warn!(run = %lease.run, %error, "cannot store the end of a run"),
    }
    if let Some(executor) = slot.node.executor() {
        executor.released(&lease.run);
    }
}

/// How an attempt went, in a word.
fn outcome(report: Option<&TurnOutcome>, stop: Option<Stop>) -> &'static str {
    match (report.map(|report| &report.status), stop) {
        (_, Some(Stop::Abort)) => "aborted",
        (Some(TurnStatus::Completed), _) => "ok",
        (Some(TurnStatus::Failed(_)), _) => "error",
        (Some(TurnStatus::Parked(_) | TurnStatus::Postponed(_)), _) => "parked",
        (_, Some(Stop::Deadline)) => "timeout",
        _ => "interrupted",
    }
}

async fn execute(
    attempt: &Attempt,
    stop_at: Instant,
    watch: &mut Stopwatch,
) -> (Option<TurnOutcome>, Option<Stop>) {
    let node = &attempt.slot.node;
    let mut work = pin!(report(attempt));
    let limit = attempt.run().request.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    // The work comes last, so that it takes no further step once it has to stop.
    let stop = tokio::select! {
        biased;
        stop = keep_lease(attempt, stop_at) => stop,
        () = aborted(attempt) => Stop::Abort,
        () = watch.reach(limit) => Stop::Deadline,
        () = node.halting.cancelled() => Stop::Shutdown,
        report = &mut work => return (report, None),
    };
    attempt.cancellation().cancel();
    (timeout(node.config().grace(), work).await.ok().flatten(), Some(stop))
}

async fn report(attempt: &Attempt) -> Option<TurnOutcome> {
    let executor = attempt.slot.node.await_executor().await?;
    let work = async { executor.execute(attempt).await };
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
async fn keep_lease(attempt: &Attempt, stop_at: Instant) -> Stop {
    let slot = &attempt.slot;
    let term = |stop_at: Instant| {
        let config = slot.node.config();
        let margin = config.lease - config.grace() - config.lease / 3;
        LeaseTerm::new(stop_at.checked_sub(margin).unwrap_or(stop_at), stop_at)
    };
    let renew = || async {
        let asked_at = Instant::now();
        let renew = |draft: &mut crate::Draft| {
            let lease = attempt.lease();
            // An abort on another node may not have been announced.
            Ok((draft.renew(&lease)?, draft.held(&lease)?.stopping.is_some()))
        };
        match slot.persist(renew).await {
            Ok((good_for, false)) => Renewal::Extended(term(asked_at + good_for)),
            Ok((_, true)) => Renewal::Lost(Stop::Abort),
            Err(_) => Renewal::Lost(Stop::LeaseLost),
        }
    };
    match hold_lease(term(stop_at), renew).await {
        LeaseEnd::Lost(stop) => stop,
        LeaseEnd::Expired => Stop::LeaseLost,
    }
}

/// Returns once the run has been told to stop. A store error is left to the next renewal.
async fn aborted(attempt: &Attempt) {
    let slot = &attempt.slot;
    while !matches!(slot.is_stopping(&attempt.lease()).await, Ok(true) | Err(LedgerError::Fenced)) {
        slot.driver.wake.notified().await;
    }
}
