//! Keeps the store from growing without end. A person's conversation is never pruned.

use std::sync::Weak;
use std::time::Duration;

use cheliped_admission::Draft;
use cheliped_protocol::wire::Error;
use cheliped_sessions::{MaintenanceMode, SessionEntry, SessionQuery};

use crate::core::Core;
use crate::methods::{Refusal, sessions, store_failed};

const INTERVAL: Duration = Duration::from_mins(30);
const PAGE: usize = 200;

pub(crate) async fn run(core: Weak<Core>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(core) = core.upgrade() else { return };
        let expired = core.store.prune_records().await.and(core.store.prune_blobs().await);
        let sessions = prune_sessions(&core).await.and(archive_subagents(&core).await);
        #[cfg(feature = "cron")]
        let sessions = sessions.and(crate::jobs::settle_forgotten(&core).await);
        if let Err(error) = expired.map_err(store_failed).and(sessions) {
            tracing::warn!(%error, "maintenance did not finish");
        }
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
                sessions::erase(core, &key, |draft| {
                    Ok(draft.open_runs().next().is_none()
                        && draft.session().entry().is_some_and(is_spare))
                })
                .await?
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
