//! Keeps the store from growing without end. A person's conversation is never pruned.

use std::sync::Weak;
use std::time::Duration;

use cheliped_protocol::wire::Error;
use cheliped_sessions::{MaintenanceMode, SessionEntry, SessionQuery};

use crate::core::Core;
use crate::methods::{sessions, store_failed};

const INTERVAL: Duration = Duration::from_mins(30);
const PAGE: usize = 200;

pub(crate) async fn run(core: Weak<Core>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(core) = core.upgrade() else { return };
        let records = core.store.prune_records().await.map_err(store_failed);
        if let Err(error) = records.and(prune_sessions(&core).await) {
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
    let cutoff = core.clock.now() - policy.prune_after;
    let mut excess = list(None, Some(false), 0, 0).await?.total.saturating_sub(policy.max_entries);

    // Lists are newest first, so this walks from the end, where deleting shifts nothing unseen.
    let mut end = list(Some(true), None, 0, 0).await?.total;
    while end > 0 {
        let start = end.saturating_sub(PAGE);
        for (key, seen) in
            list(Some(true), None, start, end - start).await?.sessions.into_iter().rev()
        {
            if seen.updated_at >= cutoff && excess == 0 {
                return Ok(());
            }
            let is_spare = |entry: &SessionEntry| {
                entry.pinned_at.is_none() && entry.updated_at == seen.updated_at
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
