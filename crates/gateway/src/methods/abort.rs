//! `chat.abort`.

use async_trait::async_trait;
use cheliped_admission::{AbortReason, Draft, Run};
use cheliped_agents::{Error, input};
use cheliped_protocol::wire::{Aborted, ChatAbortParams};
use cheliped_types::RunKey;

use super::chat::ChatMethods;
use super::{Handle, wait};
use crate::caller::Caller;

#[async_trait]
impl Handle<ChatAbortParams> for ChatMethods {
    async fn handle(&self, params: ChatAbortParams, caller: &Caller) -> Result<Aborted, Error> {
        let (_, named) =
            self.sessions.find(&params.session_key, input::given(&params.agent_id)).await?;
        let id = params.run_id.as_deref().filter(|id| !id.is_empty());
        let abort = |draft: &mut Draft| mark(draft, caller, AbortReason::Rpc, id);
        let by = &caller.requester;
        let result = aborted(&self.tasks.abort_with_children(&named, by, id, abort).await?);
        let Some(id) = id.filter(|_| !result.aborted) else { return Ok(result) };
        let found = wait::find(&self.sessions, id).await?;
        match found.is_some_and(|run| run.is_open() && run.session != named) {
            true => Err(Error::invalid("runId does not match sessionKey")),
            false => Ok(result),
        }
    }
}

/// The answer to a request that has aborted the runs with `keys`.
pub(super) fn aborted(keys: &[RunKey]) -> Aborted {
    let ids: Vec<_> = keys.iter().map(|key| key.id().to_owned()).collect();
    Aborted::new(ids).aborted(!keys.is_empty())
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
