//! `chat.abort`.

use std::time::Duration;

use cheliped_admission::{AbortReason, Draft, Run};
use cheliped_protocol::RunKey;
use cheliped_protocol::wire::{Aborted, ChatAbortParams, Error};
use cheliped_sessions::SessionKey;

use super::refusal::Refusal;
use super::{Handler, input, wait};
use crate::caller::Caller;
use crate::core::Core;

/// How long an answer waits for a running turn to store its text so far. The abort stands anyway.
const PATIENCE: Duration = Duration::from_secs(2);

impl Handler for ChatAbortParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<Aborted, Error> {
        let (_, named) = core.agents.session(&self.session_key, input::given(&self.agent_id))?;
        let id = self.run_id.as_deref().filter(|id| !id.is_empty());
        let abort = |draft: &mut Draft| Ok(mark(draft, caller, AbortReason::Rpc, id)?);
        let result = run(core, &named, abort).await?;
        let Some(id) = id.filter(|_| !result.aborted) else { return Ok(result) };
        match wait::find(core, id).await?.filter(|run| run.is_open() && run.session != named) {
            Some(found) if caller.requester.admin => run(core, &found.session, abort).await,
            Some(_) => Err(Error::invalid("runId does not match sessionKey")),
            None => Ok(result),
        }
    }
}

/// Commits `abort`, and answers once the runs have ended, so that history then shows their end.
pub(super) async fn run(
    core: &Core,
    session: &SessionKey,
    abort: impl FnMut(&mut Draft) -> Result<Vec<RunKey>, Refusal> + Send,
) -> Result<Aborted, Error> {
    let keys = core.ledger.transact(session, abort).await?;
    if let Some(last) = keys.last() {
        let _ = tokio::time::timeout(PATIENCE, core.ledger.wait(last)).await;
    }
    Ok(Aborted::new(
        true,
        !keys.is_empty(),
        keys.iter().map(|key| key.id().to_owned()).collect::<Vec<_>>(),
    ))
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
