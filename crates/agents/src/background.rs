//! The loops that run for the life of the process. Each round uses the configuration of its time.

use std::sync::Arc;
use std::time::Duration;

use cheliped_types::RunSource;
use futures::StreamExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::maintenance::Maintenance;
use crate::notices::{Notice, Notices};
use crate::services::Services;

const PRUNE_EVERY: Duration = Duration::from_mins(30);
const FIRST_PRUNE: Duration = Duration::from_mins(2);
/// How soon an erase that has failed, or that a dead node has left, is taken up again.
const ERASE_RETRY: Duration = Duration::from_mins(1);

type Current = watch::Receiver<Arc<Services>>;

/// Returns after `plugins_stopped`, once the notices that stopping them has caused are stored.
pub(crate) async fn run(
    current: Current,
    notices: mpsc::UnboundedReceiver<Notice>,
    plugins_stopped: CancellationToken,
) {
    let meter = current.borrow().meter.clone();
    let endless = async {
        tokio::join!(biased; report_tasks(&current), keep_pruning(&current), keep_erasing(&current), meter.keep_saving())
    };
    tokio::select! {
        biased;
        () = pass_notices_on(&current, notices, plugins_stopped) => {}
        _ = endless => {}
    }
}

async fn report_tasks(current: &Current) {
    let mut ended = current.borrow().sessions.ledger.unsettled(RunSource::Task.as_str());
    while let Some(runs) = ended.next().await {
        let tasks = current.borrow().tasks.clone();
        if let Err(error) = Box::pin(async { tasks.report_all(runs?).await }).await {
            tracing::warn!(%error, "cannot report finished tasks yet");
        }
    }
}

async fn pass_notices_on(
    current: &Current,
    mut queue: mpsc::UnboundedReceiver<Notice>,
    stop: CancellationToken,
) {
    while let Some(notice) =
        stop.run_until_cancelled(queue.recv()).await.unwrap_or_else(|| queue.try_recv().ok())
    {
        let services = current.borrow().clone();
        let notices = Notices {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            heartbeats: services.heartbeats.clone(),
        };
        Box::pin(notices.tell(notice)).await;
    }
}

async fn keep_pruning(current: &Current) {
    // Soon after the start too, or a node that restarts often would never get to it.
    let mut pause = FIRST_PRUNE;
    loop {
        sleep(std::mem::replace(&mut pause, PRUNE_EVERY)).await;
        let services = current.borrow().clone();
        let maintenance = Maintenance {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            eraser: services.eraser.clone(),
        };
        if let Err(error) = Box::pin(maintenance.prune()).await {
            tracing::warn!(%error, "maintenance did not finish");
        }
    }
}

async fn keep_erasing(current: &Current) {
    // A purge holds up writes, so one that fails is tried again only rarely.
    let mut purge_at = Instant::now();
    loop {
        let eraser = current.borrow().eraser.clone();
        // The store's failure has been logged, and the next round tries again.
        let is_any_finished = Box::pin(eraser.finish_interrupted()).await.unwrap_or(false);
        if is_any_finished || purge_at <= Instant::now() {
            purge_at = Instant::now() + PRUNE_EVERY;
            if let Err(error) = eraser.purge().await {
                tracing::warn!(%error, "cannot purge the store's files of erased sessions yet");
            }
        }
        drop(eraser);
        sleep(ERASE_RETRY).await;
    }
}
