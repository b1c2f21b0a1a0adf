//! Erasing all that a tenant or one of its users has, and the conversations that have expired.

use std::collections::BTreeSet;

use cheliped_admission::{Draft, RunRequest, Visibility};
use cheliped_sessions::{AgentId, SessionKey, SessionQuery};
use cheliped_store::StoreError;
use cheliped_types::{RunKey, RunSource, Timestamp, UserMessage};
use cheliped_worker::UserFolder;

use super::{BATCH, Eraser, Scope};
use crate::error::Error;
use crate::{Submission, traces};

/// A conversation that is in use is passed over.
fn unless_busy<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Busy) => Ok(None),
        other => other.map(Some),
    }
}

impl Eraser {
    /// Deletes the conversations of the groups in `scope`, and the submissions and jobs that would write to
    /// its roots.
    pub(super) async fn stop_users(&self, scope: &mut Scope) -> Result<(), Error> {
        self.withdraw_submissions(scope).await?;
        for group in scope.groups().to_vec() {
            for member in self.members(&group).await? {
                // The user may have come back since, under the same id.
                let is_old = |draft: &Draft| {
                    draft.session().entry().is_none_or(|it| scope.covers(&member, it.created_at))
                };
                let check = |draft: &Draft| is_old(draft).then_some(()).ok_or(Error::Busy);
                if unless_busy(self.stop(&member, &check).await)?.is_some() {
                    self.prepare(&member).await?;
                    self.delete_transcript(&member, is_old).await?;
                }
                scope.add_member(member);
            }
        }
        #[cfg(feature = "cron")]
        self.remove_jobs(scope).await?;
        Ok(())
    }

    /// A node may be admitting one of them just now, so each first has its key taken by an empty run.
    async fn withdraw_submissions(&self, scope: &Scope) -> Result<(), Error> {
        let submissions = Submission::table(self.sessions.store.clone());
        for (id, found) in submissions.find(|it| scope.covers(&it.session(), it.at)).await? {
            let empty = RunRequest::new(RunKey::new(RunSource::User, &id), UserMessage::new(""))
                .visibility(Visibility::Internal);
            let take = |draft: &mut Draft| draft.answer(empty.clone(), "");
            self.sessions.once(&found.session(), take).await?;
            submissions.remove(&id).await?;
        }
        Ok(())
    }

    /// After a crash, a member that has been deleted is known by its trace.
    async fn members(&self, group: &SessionKey) -> Result<BTreeSet<SessionKey>, StoreError> {
        let traces = traces::under(&self.sessions, |session| group.includes(session)).await?;
        let listed = self.sessions.members(group).await?.into_iter().map(|(key, _)| key);
        let all = listed.chain(traces.into_iter().map(|trace| trace.session));
        Ok(all.filter(|key| key != group && group.includes(key)).collect())
    }

    /// Forgets what the groups in `scope` have spent, and removes their folders. Returns why each that
    /// is left could not be removed.
    pub(super) async fn erase_user_data(&self, scope: &Scope) -> Result<Vec<String>, StoreError> {
        let mut problems = Vec::new();
        for group in scope.groups() {
            self.meter.forget(group).await?;
            if let Some(workspace) = traces::agent_workspace(&self.sessions, group)
                && let Err(error) = UserFolder::new(&workspace, group).remove().await
            {
                problems.push(format!("the folder of {group} cannot be removed: {error}"));
            }
        }
        Ok(problems)
    }

    /// Erases the conversations of tenants' users that are idle, and have not changed since `cutoff`.
    pub(crate) async fn expire(&self, cutoff: Timestamp) -> Result<(), Error> {
        let check = |draft: &Draft| {
            let is_old = draft.session().entry().is_some_and(|entry| entry.updated_at < cutoff);
            (is_old && draft.open_runs().next().is_none()).then_some(()).ok_or(Error::Busy)
        };
        let mut query = SessionQuery::first(0);
        query.agent = Some(AgentId::of_users().to_string());
        query.disposable = Some(false);
        // Lists are newest first, so this walks from the end, where deleting shifts nothing unseen.
        let mut end = self.sessions.store.list_sessions(query.clone()).await?.total;
        while end > 0 {
            query.offset = end.saturating_sub(BATCH);
            query.limit = end - query.offset;
            let mut page = self.sessions.store.list_sessions(query.clone()).await?.sessions;
            page.retain(|(_, entry)| entry.updated_at < cutoff);
            end = if page.len() < query.limit { 0 } else { query.offset };
            let mut marks = Vec::new();
            for (session, _) in page.iter().filter(|(_, entry)| !entry.busy) {
                if unless_busy(self.stop(session, &check).await)?.is_some() {
                    self.prepare(session).await?;
                    marks.extend(unless_busy(self.mark(session, &check).await)?);
                }
            }
            self.finish(&marks).await?;
        }
        Ok(())
    }
}
