//! `runs.list`, `runs.get` and `runs.abort`.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_admission::{AbortReason, Draft};
use cheliped_agents::{Error, Sessions, Tasks};
use cheliped_inspect as inspect;
use cheliped_protocol::wire::{
    Aborted, RunDetails, RunsAbortParams, RunsGetParams, RunsList, RunsListParams,
};

use super::{Handle, abort};
use crate::caller::Caller;

pub(crate) struct RunMethods {
    pub(super) sessions: Arc<Sessions>,
    pub(super) tasks: Arc<Tasks>,
}

#[async_trait]
impl Handle<RunsListParams> for RunMethods {
    async fn handle(&self, params: RunsListParams, _: &Caller) -> Result<RunsList, Error> {
        inspect::list_runs(&self.sessions, params).await
    }
}

#[async_trait]
impl Handle<RunsGetParams> for RunMethods {
    async fn handle(&self, params: RunsGetParams, _: &Caller) -> Result<RunDetails, Error> {
        inspect::run_details(&self.sessions, params).await
    }
}

#[async_trait]
impl Handle<RunsAbortParams> for RunMethods {
    async fn handle(&self, params: RunsAbortParams, caller: &Caller) -> Result<Aborted, Error> {
        let run = inspect::find_run(&self.sessions, &params.run).await?;
        let key = run.key();
        let mark = |draft: &mut Draft| Ok(draft.abort(AbortReason::Rpc, |open| open.key() == key));
        let aborted =
            self.tasks.abort_with_children(&run.session, &caller.requester, Some(key.id()), mark);
        Ok(abort::aborted(&aborted.await?))
    }
}
