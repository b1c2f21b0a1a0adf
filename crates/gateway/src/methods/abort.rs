//! `chat.abort`.

use std::time::Duration;

use cheliped_admission::{AbortReason, Draft, Run};
use cheliped_protocol::wire::{Aborted, ChatAbortParams, Error};
use cheliped_sessions::SessionKey;
use cheliped_types::RunKey;

use super::refusal::Refusal;
use super::{Handler, input, wait};
use crate::caller::Caller;
use crate::core::Core;
use crate::tasks;

/// How long an answer waits for a running turn to store its text so far. The abort stands anyway.
const PATIENCE: Duration = Duration::from_secs(2);

impl Handler for ChatAbortParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<Aborted, Error> {
        let (_, named) = core.session(&self.session_key, input::given(&self.agent_id)).await?;
        let id = self.run_id.as_deref().filter(|id| !id.is_empty());
        let abort = |draft: &mut Draft| Ok(mark(draft, caller, AbortReason::Rpc, id)?);
        let result = run(core, caller, &named, id, abort).await?;
        let Some(id) = id.filter(|_| !result.aborted) else { return Ok(result) };
        match wait::find(core, id).await?.filter(|run| run.is_open() && run.session != named) {
            Some(found) if caller.requester.admin => {
                run(core, caller, &found.session, Some(id), abort).await
            }
            Some(_) => Err(Error::invalid("runId does not match sessionKey")),
            None => Ok(result),
        }
    }
}

/// Commits `abort`, and answers once the runs have ended, so that history then shows their end.
/// The session's background tasks go too: all of them, or those that the run `id` started.
pub(super) async fn run(
    core: &Core,
    caller: &Caller,
    session: &SessionKey,
    id: Option<&str>,
    abort: impl FnMut(&mut Draft) -> Result<Vec<RunKey>, Refusal> + Send,
) -> Result<Aborted, Error> {
    let mut keys = core.ledger.transact(session, abort).await?;
    await_end(core, &keys).await;
    keys.extend(tasks::abort_children(core, session, &caller.requester, id).await?);
    Ok(Aborted::new(
        true,
        !keys.is_empty(),
        keys.iter().map(|key| key.id().to_owned()).collect::<Vec<_>>(),
    ))
}

/// Waits a moment for one session's `aborted` runs, of which only the last can still be running.
pub(crate) async fn await_end(core: &Core, aborted: &[RunKey]) {
    if let Some(last) = aborted.last() {
        let _ = tokio::time::timeout(PATIENCE, core.ledger.wait(last)).await;
    }
}

/// Aborts those of the session's runs, or of the ones with `id`, that the caller may. It is an
/// error if there are some and all belong to others.
pub(super) fn mark(
    draft: &mut Draft,
    caller: &Caller,
    reason: AbortReason,
    id: Option<&str>,
) -> Result<Vec<RunKey>, Error> {
    let is_meant = |run: &Run| id.is_none_or(|id| run.key().id() == id);
    let is_allowed =
        |run: &Run| is_meant(run) && caller.requester.may_abort(&run.request.requester);
    if draft.open_runs().any(is_meant) && !draft.open_runs().any(is_allowed) {
        return Err(Error::invalid(
            "unauthorized: only an admin, or whoever started a run, can abort it",
        ));
    }
    Ok(draft.abort(reason, is_allowed))
}
