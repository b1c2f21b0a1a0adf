//! Keeps the store from growing without end. A person's conversation is never pruned, unless the
//! application has set a retention period.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Draft, files};
use cheliped_sessions::{MaintenanceMode, SessionEntry, SessionKind, SessionQuery};
use cheliped_store::StoreError;
use cheliped_types::RunSource;

use crate::erase::Eraser;
use crate::error::Error;
use crate::sessions::Sessions;
use crate::settings::Settings;

const PAGE: usize = 200;

/// Which sessions a page lists.
enum Listed {
    Unarchived,
    Disposable,
}

pub(crate) struct Maintenance {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) eraser: Arc<Eraser>,
}

impl Maintenance {
    /// Removes what has expired. A step that fails keeps none of the others from running.
    pub(crate) async fn prune(&self) -> Result<(), Error> {
        let store = &self.sessions.store;
        let now = self.sessions.now();
        let expired = store.prune_records().await.and(store.prune_blobs().await);
        let expired = expired.and(files::collect(store, |file| file.due_at <= now).await);
        let sessions = self.prune_sessions().await.and(self.archive_subagents().await);
        let sessions = match self.settings.retention {
            Some(kept) => sessions.and(Box::pin(self.eraser.expire(now - kept)).await),
            None => sessions,
        };
        expired.and(self.settle_forgotten_jobs().await)?;
        sessions
    }

    /// Lets go of the runs whose slots were never offered again, as those of a job that was
    /// damaged.
    async fn settle_forgotten_jobs(&self) -> Result<(), StoreError> {
        let cutoff = self.sessions.now() - Duration::from_hours(8 * 24);
        for run in self.sessions.store.unsettled_runs(RunSource::Cron.as_str(), 256).await? {
            if run.ending().is_some_and(|ending| ending.at < cutoff) {
                self.sessions.store.settle_run(run.key()).await?;
            }
        }
        Ok(())
    }

    async fn prune_sessions(&self) -> Result<(), Error> {
        let policy = &self.settings.config.session.maintenance;
        let list = async |kind: Listed, offset, limit| {
            let mut query = SessionQuery::first(limit);
            query.offset = offset;
            match kind {
                Listed::Unarchived => query.archived = Some(false),
                Listed::Disposable => query.disposable = Some(true),
            }
            self.sessions.store.list_sessions(query).await
        };
        let now = self.sessions.now();
        let usual = Some(policy.prune_after);
        #[cfg(feature = "cron")]
        let of_jobs = self.settings.config.cron.session_retention.duration();
        #[cfg(not(feature = "cron"))]
        let of_jobs = usual;
        let has_outlived = |kept: Option<Duration>, entry: &SessionEntry| {
            kept.is_some_and(|kept| entry.updated_at < now - kept)
        };
        let mut excess =
            list(Listed::Unarchived, 0, 0).await?.total.saturating_sub(policy.max_entries);

        // Lists are newest first, so this walks from the end, where deleting shifts nothing unseen.
        let mut end = list(Listed::Disposable, 0, 0).await?.total;
        while end > 0 {
            let start = end.saturating_sub(PAGE);
            let page = list(Listed::Disposable, start, end - start).await?;
            for (key, seen) in page.sessions.into_iter().rev() {
                let kept = if key.kind() == SessionKind::Job { of_jobs } else { None };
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
                    is_spare(&seen) && self.eraser.prune(&key, is_still_spare).await?
                };
                excess = excess.saturating_sub(usize::from(pruned && seen.archived_at.is_none()));
            }
            end = start;
        }
        Ok(())
    }

    async fn archive_subagents(&self) -> Result<(), Error> {
        let minutes =
            self.settings.config.agents.defaults.subagents.archive_after_minutes.unwrap_or(60);
        let cutoff = self.sessions.now() - Duration::from_mins(minutes.into());
        let is_due = |entry: &SessionEntry| {
            entry.updated_at < cutoff
                && entry.spawned_by.is_some()
                && entry.task.is_none()
                && entry.pinned_at.is_none()
                && !entry.busy
        };
        let mut query = SessionQuery::first(if minutes == 0 { 0 } else { PAGE });
        query.disposable = Some(true);
        query.archived = Some(false);
        query.search = Some(":subagent:".into());
        loop {
            let page = self.sessions.store.list_sessions(query.clone()).await?.sessions;
            if page.is_empty() {
                return Ok(());
            }
            for (key, seen) in page {
                let archive = |draft: &mut Draft| {
                    let now = draft.session().now();
                    let is_still_due = draft.session().entry().is_some_and(is_due);
                    if is_still_due {
                        draft.session_mut().entry_mut().archived_at = Some(now);
                    }
                    Ok::<_, Error>(is_still_due)
                };
                // An archived one leaves the list.
                query.offset += usize::from(
                    !is_due(&seen) || !self.sessions.ledger.transact(&key, archive).await?,
                );
            }
        }
    }
}
