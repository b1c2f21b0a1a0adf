//! Keeps the store from growing without end. A person's conversation is never pruned.

use std::sync::Weak;
use std::time::Duration;

use cheliped_admission::Draft;
use cheliped_protocol::wire::Error;
use cheliped_sessions::{MaintenanceMode, SessionEntry, SessionQuery};
use tokio::time::Instant;

use crate::core::Core;
use crate::methods::{Refusal, store_failed};
use crate::{erase, files};

const INTERVAL: Duration = Duration::from_mins(30);
/// How soon an erase that has failed, or that a dead node has left, is taken up again.
const ERASE_RETRY: Duration = Duration::from_mins(1);
const PAGE: usize = 200;

pub(crate) async fn run(core: Weak<Core>) {
    tokio::join!(biased; keep_pruning(&core), keep_erasing(&core));
}

async fn keep_pruning(core: &Weak<Core>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(core) = core.upgrade() else { return };
        let now = core.clock.now();
        let expired = core.store.prune_records().await.and(core.store.prune_blobs().await);
        let expired = expired.and(files::collect(&core.store, |file| file.due_at <= now).await);
        let sessions = prune_sessions(&core).await.and(archive_subagents(&core).await);
        #[cfg(feature = "cron")]
        let sessions = sessions.and(crate::jobs::settle_forgotten(&core).await);
        if let Err(error) = expired.map_err(store_failed).and(sessions) {
            tracing::warn!(%error, "maintenance did not finish");
        }
    }
}

async fn keep_erasing(core: &Weak<Core>) {
    // A purge holds up writes, so one that fails is tried again only rarely.
    let mut purge_at = Instant::now();
    while let Some(core) = core.upgrade() {
        // The store's failure has been logged, and the next round tries again.
        let is_any_finished = erase::finish_interrupted(&core).await.unwrap_or(false);
        if is_any_finished || purge_at <= Instant::now() {
            purge_at = Instant::now() + INTERVAL;
            if let Err(error) = erase::purge(&core).await {
                tracing::warn!(%error, "cannot purge the store's files of erased sessions yet");
            }
        }
        drop(core);
        tokio::time::sleep(ERASE_RETRY).await;
    }
}

async fn prune_sessions(core: &Core) -> Result<(), Error> {
    let policy = &core.config.session.maintenance;
    let list = async |disposable, archived, offset, limit| {
        let mut query = SessionQuery::first(limit);
        (query.disposable, query.archived, query.offset) = (disposable, archived, offset);
        core.store.list_sessions(query).await.map_err(store_failed)
    };
    let (now, usual) = (core.clock.now(), Some(policy.prune_after));
    #[cfg(feature = "cron")]
    let of_jobs = core.config.cron.session_retention.duration();
    #[cfg(not(feature = "cron"))]
    let of_jobs = usual;
    let has_outlived = |kept: Option<Duration>, entry: &SessionEntry| {
        kept.is_some_and(|kept| entry.updated_at < now - kept)
    };
    let mut excess = list(None, Some(false), 0, 0).await?.total.saturating_sub(policy.max_entries);

    // Lists are newest first, so this walks from the end, where deleting shifts nothing unseen.
    let mut end = list(Some(true), None, 0, 0).await?.total;
    while end > 0 {
        let start = end.saturating_sub(PAGE);
        for (key, seen) in
            list(Some(true), None, start, end - start).await?.sessions.into_iter().rev()
        {
            let kept = if key.rest().starts_with("cron:") { of_jobs } else { None };
            if excess == 0 && !has_outlived(usual, &seen) && !has_outlived(of_jobs, &seen) {
                return Ok(());
            } else if excess == 0 && !has_outlived(usual, &seen) && !has_outlived(kept, &seen) {
                continue;
            }
            let is_spare = |entry: &SessionEntry| {
                entry.pinned_at.is_none()
                    && entry.task.is_none()
                    && entry.updated_at == seen.updated_at
            };
            let pruned = if policy.mode == MaintenanceMode::Warn {
                is_spare(&seen)
                    .then(|| tracing::warn!(session = %key, "this session is due to be pruned"))
                    .is_some()
            } else {
                let is_still_spare = |draft: &Draft| {
                    draft.open_runs().next().is_none()
                        && draft.session().entry().is_some_and(is_spare)
                };
                is_spare(&seen) && erase::prune(core, &key, is_still_spare).await?
            };
            excess = excess.saturating_sub(usize::from(pruned && seen.archived_at.is_none()));
        }
        end = start;
    }
    Ok(())
}

async fn archive_subagents(core: &Core) -> Result<(), Error> {
    let minutes = core.config.agents.defaults.subagents.archive_after_minutes.unwrap_or(60);
    let cutoff = core.clock.now() - Duration::from_mins(minutes.into());
    let is_due = |entry: &SessionEntry| {
        entry.updated_at < cutoff
            && entry.spawned_by.is_some()
            && entry.task.is_none()
            && entry.pinned_at.is_none()
            && !entry.busy
    };
    let mut query = SessionQuery::first(if minutes == 0 { 0 } else { PAGE });
    (query.disposable, query.archived, query.search) =
        (Some(true), Some(false), Some(":subagent:".into()));
    loop {
        let page = core.store.list_sessions(query.clone()).await.map_err(store_failed)?.sessions;
        if page.is_empty() {
            return Ok(());
        }
        for (key, seen) in page {
            let archive = |draft: &mut Draft| {
                let (now, is_still_due) =
                    (draft.session().now(), draft.session().entry().is_some_and(is_due));
                if is_still_due {
                    draft.session_mut().entry_mut().archived_at = Some(now);
                }
                Ok::<_, Refusal>(is_still_due)
            };
            // An archived one leaves the list.
            query.offset +=
                usize::from(!is_due(&seen) || !core.ledger.transact(&key, archive).await?);
        }
    }
}
