//! Background tasks: sub-agents, and tool calls that take long.
//!
//! A task is a run in a session of its own, whose request names its parent's. Nobody waits for it:
//! its result is a new run in the parent's session, so no limit on depth or lanes can deadlock. A
//! session's `task` is set for as long as it owes its parent a result.

mod report;
mod spawn;

use cheliped_admission::{AbortReason, Draft, Requester};
use cheliped_protocol::wire::Error;
use cheliped_sessions::{SessionEntry, SessionKey, SessionQuery};
use cheliped_types::{Principal, RunKey};

pub(crate) use self::report::{continuation, keep_reporting};
pub(crate) use self::spawn::{MAX_HOPS, Spawn, at_home, child_request, inter_session};
use crate::core::{Core, Shared};
use crate::methods::{Refusal, store_failed};

/// The source of the runs whose results are owed to a parent.
pub(crate) const TASK: &str = "task";
/// The source of the runs that bring a result to a session that has no parent.
pub(crate) const ANNOUNCE: &str = "announce";
/// How the result of a call starts that has become a task.
pub(crate) const STARTED: &str = "Started in the background";
const MAX_LISTED: usize = 1000;

/// The sessions that owe `parent` a result.
pub(crate) async fn working(
    shared: &Shared,
    parent: &SessionKey,
) -> Result<Vec<(SessionKey, SessionEntry)>, Error> {
    let mut query = SessionQuery::first(MAX_LISTED);
    (query.spawned_by, query.has_task) = (Some(parent.clone()), Some(true));
    Ok(shared.store.list_sessions(query).await.map_err(store_failed)?.sessions)
}

/// Those of them that `principal` controls.
pub(crate) async fn working_for(
    shared: &Shared,
    parent: &SessionKey,
    principal: &Principal,
) -> Result<Vec<(SessionKey, SessionEntry)>, Error> {
    let mut tasks = working(shared, parent).await?;
    tasks.retain(|(_, entry)| principal.controls(&entry.principal.clone().unwrap_or_default()));
    Ok(tasks)
}

/// Aborts the tasks of `parent` that `by` may abort, and all that descend from them. With
/// `started_by`, only those of the run with that id. Returns the runs that it stopped.
pub(crate) async fn abort_children(
    core: &Core,
    parent: &SessionKey,
    by: &Requester,
    started_by: Option<&str>,
) -> Result<Vec<RunKey>, Error> {
    let mut aborted = Vec::new();
    for (child, entry) in working(core, parent).await? {
        let Some(key) = entry.task else { continue };
        let request = core.store.run(&key).await.map_err(store_failed)?.map(|run| run.request);
        let is_meant = request.is_none_or(|request| {
            let starter = request.parent.as_ref().map(|parent| &parent.request.key);
            by.may_abort(&request.requester)
                && started_by.is_none_or(|id| starter.is_some_and(|key| key.id() == id))
        });
        if is_meant {
            aborted.extend(Box::pin(abort(core, &child)).await?);
        }
    }
    Ok(aborted)
}

/// Aborts the task in `session` and its descendants. None of them reports.
pub(crate) async fn abort(core: &Core, session: &SessionKey) -> Result<Vec<RunKey>, Error> {
    let stop = |draft: &mut Draft| {
        if draft.session().entry().is_some() {
            draft.session_mut().entry_mut().task = None;
        }
        Ok::<_, Refusal>(draft.abort(AbortReason::Parent, |_| true))
    };
    let mut aborted = core.ledger.transact(session, stop).await?;
    // Until it has ended it could start another.
    crate::methods::abort::await_end(core, &aborted).await;
    aborted.extend(abort_children(core, session, &Requester::new().admin(true), None).await?);
    Ok(aborted)
}

/// Aborts the tasks of a conversation that has been reset or deleted, which stands either way.
pub(crate) async fn abandon(core: &Core, session: &SessionKey) {
    if let Err(error) = abort_children(core, session, &Requester::new().admin(true), None).await {
        tracing::warn!(%session, %error, "cannot abort the tasks of an ended conversation");
    }
}
