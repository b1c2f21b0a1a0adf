//! Background tasks: sub-agents, and tool calls that take long.
//!
//! A task is a run in a session of its own, whose request names its parent's. Nobody waits for it:
//! its result is a new run in the parent's session, so no limit on depth or lanes can deadlock. A
//! session's `task` is set for as long as it owes its parent a result.

mod report;
mod spawn;

use std::sync::Arc;

use cheliped_admission::{AbortReason, Draft, Requester};
use cheliped_sessions::{SessionEntry, SessionKey, SessionQuery};
use cheliped_types::{Principal, RunKey};

pub(crate) use self::report::continuation;
pub(crate) use self::spawn::{CallingRun, MAX_HOPS, Spawn, at_home, child_request, inter_session};
use crate::error::Error;
use crate::sessions::Sessions;
use crate::settings::Settings;

const MAX_LISTED: usize = 1000;

/// Starts, reports and stops background tasks.
#[derive(Debug)]
pub struct Tasks {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
}

impl Tasks {
    /// Commits `abort` in `session`, and returns once those runs have ended, so that the transcript
    /// then shows their end. The session's tasks go too, as for
    /// [`abort_children`](Self::abort_children).
    pub async fn abort_with_children(
        &self,
        session: &SessionKey,
        by: &Requester,
        started_by: Option<&str>,
        abort: impl FnMut(&mut Draft) -> Result<Vec<RunKey>, Error> + Send,
    ) -> Result<Vec<RunKey>, Error> {
        let mut aborted = self.sessions.ledger.transact(session, abort).await?;
        self.sessions.await_end(&aborted).await;
        aborted.extend(self.abort_children(session, by, started_by).await?);
        Ok(aborted)
    }

    /// The sessions that owe `parent` a result.
    pub(crate) async fn working(
        &self,
        parent: &SessionKey,
    ) -> Result<Vec<(SessionKey, SessionEntry)>, Error> {
        let mut query = SessionQuery::first(MAX_LISTED);
        query.spawned_by = Some(parent.clone());
        query.has_task = Some(true);
        Ok(self.sessions.store.list_sessions(query).await?.sessions)
    }

    /// The sessions that owe `parent` a result, and that `principal` controls.
    pub async fn working_for(
        &self,
        parent: &SessionKey,
        principal: &Principal,
    ) -> Result<Vec<(SessionKey, SessionEntry)>, Error> {
        let mut tasks = self.working(parent).await?;
        tasks.retain(|(_, entry)| principal.controls(&entry.principal.clone().unwrap_or_default()));
        Ok(tasks)
    }

    /// Aborts the tasks of `parent` that `by` may abort, and all that descend from them. With
    /// `started_by`, only those of the run with that id. Returns the runs that it stopped.
    pub async fn abort_children(
        &self,
        parent: &SessionKey,
        by: &Requester,
        started_by: Option<&str>,
    ) -> Result<Vec<RunKey>, Error> {
        let mut aborted = Vec::new();
        for (child, entry) in self.working(parent).await? {
            let Some(key) = entry.task else { continue };
            let request = self.sessions.store.run(&key).await?.map(|run| run.request);
            let is_meant = request.is_none_or(|request| {
                let starter = request.parent.as_ref().map(|parent| &parent.request.key);
                by.may_abort(&request.requester)
                    && started_by.is_none_or(|id| starter.is_some_and(|key| key.id() == id))
            });
            if is_meant {
                aborted.extend(Box::pin(self.abort(&child)).await?);
            }
        }
        Ok(aborted)
    }

    /// Aborts the task in `session` and its descendants. None of them reports.
    pub(crate) async fn abort(&self, session: &SessionKey) -> Result<Vec<RunKey>, Error> {
        let stop = |draft: &mut Draft| {
            if draft.session().entry().is_some() {
                draft.session_mut().entry_mut().task = None;
            }
            Ok::<_, Error>(draft.abort(AbortReason::Parent, |_| true))
        };
        let mut aborted = self.sessions.ledger.transact(session, stop).await?;
        // Until it has ended it could start another.
        self.sessions.await_end(&aborted).await;
        aborted.extend(self.abort_children(session, &Requester::new().admin(true), None).await?);
        Ok(aborted)
    }

    /// Aborts the tasks of a conversation that has been reset or deleted, which stands either way.
    pub async fn abandon(&self, session: &SessionKey) {
        if let Err(error) = self.abort_children(session, &Requester::new().admin(true), None).await
        {
            tracing::warn!(%session, %error, "cannot abort the tasks of an ended conversation");
        }
    }
}
