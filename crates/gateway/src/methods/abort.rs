//! `chat.abort`.

use cheliped_admission::{AbortReason, Draft, Run};
use cheliped_protocol::wire::{Aborted, ChatAbortParams, Error};

use super::refusal::Refusal;
use super::{Handler, input, wait};
use crate::caller::Caller;
use crate::core::Core;

impl Handler for ChatAbortParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<Aborted, Error> {
        let (_, named) = core.agents.session(&self.session_key, input::given(&self.agent_id))?;
        let id = self.run_id.as_deref().filter(|id| !id.is_empty());
        let abort_in = async |session| {
            let abort =
                |draft: &mut Draft| Ok::<_, Refusal>(all(draft, caller, AbortReason::Rpc, id)?);
            core.ledger.transact(session, abort).await.map_err(Error::from)
        };
        let result = abort_in(&named).await?;
        let Some(id) = id.filter(|_| !result.aborted) else { return Ok(result) };
        match wait::find(core, id).await?.filter(|run| run.is_open() && run.session != named) {
            Some(run) if caller.requester.admin => abort_in(&run.session).await,
            Some(_) => Err(Error::invalid("runId does not match sessionKey")),
            None => Ok(result),
        }
    }
}

/// Aborts those of the session's runs, or of the ones with `id`, that the caller may. It is an
/// error if there are some and all belong to others.
pub(super) fn all(
    draft: &mut Draft,
    caller: &Caller,
    reason: AbortReason,
    id: Option<&str>,
) -> Result<Aborted, Error> {
    let is_meant = |run: &Run| id.is_none_or(|id| run.key().id() == id);
    let is_allowed =
        |run: &Run| is_meant(run) && caller.requester.may_abort(&run.request.requester);
    if draft.open_runs().any(is_meant) && !draft.open_runs().any(is_allowed) {
        return Err(Error::invalid(
            "unauthorized: only an admin, or whoever started a run, can abort it",
        ));
    }
    let ids: Vec<_> =
        draft.abort(reason, is_allowed).iter().map(|key| key.id().to_owned()).collect();
    Ok(Aborted::new(true, !ids.is_empty(), ids))
}
