//! Running one job, for as long as its lease lasts.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{LeaseEnd, LeaseTerm, Renewal, hold_lease};
use cheliped_types::TurnEvent;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Running;
use super::host::RemoteHost;
use super::link::Link;
use super::proxies::worker_for_job;
use crate::DispatchError;
use crate::wire::{Assignment, Post};

const MAX_EVENTS: usize = 1024;
/// How long events wait for more.
const BATCH: Duration = Duration::from_millis(100);
const MIN_STATUS_INTERVAL: Duration = Duration::from_millis(100);
/// For a request that something waits on, and for a turn that has been told to stop.
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);

impl Running {
    /// Runs `job`, whose claim was sent at `asked_at`, and reports how it has ended.
    pub(super) async fn run_job(
        &self,
        job: Assignment,
        asked_at: Instant,
        cancellation: &CancellationToken,
    ) -> Result<(), DispatchError> {
        let Assignment {
            lease,
            token,
            mut turn,
            steps,
            status_ms,
            good_for_ms,
            mut setup,
            opening,
        } = job;
        let link = Link { dispatcher: self.dispatcher.clone(), lease, token: token.into() };
        let workspace =
            self.setup.workspaces.as_ref().map(|folder| folder.join(turn.session.agent()));
        turn.spec.workspace = turn.spec.workspace.and(workspace);
        if let Some(workspace) = &turn.spec.workspace
            && let Err(error) = tokio::fs::create_dir_all(workspace).await
        {
            tracing::warn!(%error, "cannot create a workspace");
        }

        let (events, emitted) = mpsc::channel(MAX_EVENTS);
        let host = RemoteHost {
            link: link.clone(),
            tools: std::mem::take(&mut setup.host_tools),
            opening: opening.into(),
            steps: steps.into(),
            events,
            is_alive: Arc::downgrade(&self.is_alive),
        };
        let worker = worker_for_job(&self.setup.worker, setup, &link);
        let ended = CancellationToken::new();
        let run = async {
            // Dropping the host with the turn closes the channel of events.
            let host = host;
            let _ended = ended.drop_guard_ref();
            let span = tracing::debug_span!("remote_turn", run = %turn.run);
            let span = worker.join_trace(span, turn.traceparent.as_deref());
            let outcome = worker.run(&turn, &host, cancellation).instrument(span).await;
            outcome
                .inspect_err(|error| tracing::warn!(run = %turn.run, %error, "an attempt gave up"))
                .ok()
        };
        let mut work = pin!(async {
            let (outcome, last) = tokio::join!(biased; run, forward_events(&link, emitted, &ended));
            let outcome = outcome.map(Box::new);
            // Only the first try carries the events, which must not be shown twice.
            match timeout(SHORT_TIMEOUT, link.post_once(Post::Done(last, outcome.clone()))).await {
                Ok(Err(DispatchError::Unavailable(_))) | Err(_) => {
                    link.post(Post::Done(Vec::new(), outcome), SHORT_TIMEOUT).await
                }
                Ok(answer) => answer,
            }
        });
        let good_until = asked_at + Duration::from_millis(good_for_ms);
        // The work comes last: after a long pause of the process, it must not go on under a dead lease.
        let error = tokio::select! {
            biased;
            error = keep_alive(&link, Duration::from_millis(status_ms), good_until) => error,
            result = &mut work => return result,
        };
        cancellation.cancel();
        let _ = timeout(SHORT_TIMEOUT, work).await;
        Err(error)
    }
}

/// Posts the turn's events in batches, and returns those that are left at its end. Events may be
/// lost, so nothing is repeated.
async fn forward_events(
    link: &Link,
    mut emitted: mpsc::Receiver<TurnEvent>,
    ended: &CancellationToken,
) -> Vec<TurnEvent> {
    let mut batch = Vec::new();
    while emitted.recv_many(&mut batch, MAX_EVENTS).await > 0 {
        ended.run_until_cancelled(sleep(BATCH)).await;
        batch.extend(std::iter::from_fn(|| emitted.try_recv().ok()).take(MAX_EVENTS));
        if ended.is_cancelled() {
            break;
        }
        let post = link.post_once::<()>(Post::Events(std::mem::take(&mut batch)));
        let _ = timeout(SHORT_TIMEOUT, post).await;
    }
    batch
}

/// Reports that the worker is alive, for as long as the answers say that its lease is.
async fn keep_alive(link: &Link, interval: Duration, good_until: Instant) -> DispatchError {
    let term = |stop_at: Instant| {
        let now = Instant::now();
        let half = stop_at.saturating_duration_since(now) / 2;
        LeaseTerm::new(now + half.max(MIN_STATUS_INTERVAL).min(interval), stop_at)
    };
    let renew = || async {
        let asked_at = Instant::now();
        match link.post(Post::Status, SHORT_TIMEOUT.min(interval)).await {
            Ok(good_for_ms) => {
                Renewal::Extended(term(asked_at + Duration::from_millis(good_for_ms)))
            }
            Err(error) => Renewal::Lost(error),
        }
    };
    match hold_lease(term(good_until), renew).await {
        LeaseEnd::Expired => DispatchError::Fenced,
        LeaseEnd::Lost(error) => error,
    }
}
