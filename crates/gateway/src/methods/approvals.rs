//! `exec.approval.*`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_agents::{Approvals, Error, input};
use cheliped_protocol::wire::{
    ApprovalDetails, ApprovalGetParams, ApprovalListParams, ApprovalRequestParams,
    ApprovalResolveParams, ApprovalState, ApprovalWaitParams, Decision, Done, PendingApproval,
};

use super::Handle;
use crate::caller::Caller;
use crate::present;

const MAX_REQUEST_BYTES: usize = 64 << 10;

pub(crate) struct ApprovalMethods {
    pub(super) approvals: Arc<Approvals>,
}

#[async_trait]
impl Handle<ApprovalListParams> for ApprovalMethods {
    async fn handle(
        &self,
        _: ApprovalListParams,
        _: &Caller,
    ) -> Result<Vec<PendingApproval>, Error> {
        Ok(self.approvals.pending().await?.iter().map(present::approval).collect())
    }
}

#[async_trait]
impl Handle<ApprovalGetParams> for ApprovalMethods {
    async fn handle(
        &self,
        params: ApprovalGetParams,
        _: &Caller,
    ) -> Result<ApprovalDetails, Error> {
        let approval = self.approvals.get(&params.id).await?;
        let request = approval.request;
        Ok(ApprovalDetails::new(
            approval.id,
            request.command,
            Decision::ALL,
            request.agent_id,
            approval.expires_at_ms,
        ))
    }
}

#[async_trait]
impl Handle<ApprovalResolveParams> for ApprovalMethods {
    async fn handle(&self, params: ApprovalResolveParams, caller: &Caller) -> Result<Done, Error> {
        let decision = match params.decision {
            Decision::AllowOnce => cheliped_agents::Decision::AllowOnce,
            Decision::AllowAlways => cheliped_agents::Decision::AllowAlways,
            _ => cheliped_agents::Decision::Deny,
        };
        self.approvals.resolve(&params.id, decision, caller.reviewer()?).await?;
        Ok(Done::new())
    }
}

#[async_trait]
impl Handle<ApprovalRequestParams> for ApprovalMethods {
    async fn handle(
        &self,
        params: ApprovalRequestParams,
        caller: &Caller,
    ) -> Result<ApprovalState, Error> {
        let request = params.request;
        let size = serde_json::to_vec(&request).map_or(usize::MAX, |json| json.len());
        if request.command.trim().is_empty() || size > MAX_REQUEST_BYTES {
            return Err(Error::invalid(
                "command must not be empty, and the request at most 64 KiB",
            ));
        }
        let id = input::optional_name("id", &params.id)?
            .map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
        let subject = cheliped_agents::ApprovalSubject::new(request.command)
            .cwd(request.cwd)
            .warning_text(request.warning_text)
            .agent_id(request.agent_id)
            .session_key(request.session_key)
            .run_id(request.run_id);
        let timeout = params.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let (approval, decision) = self.approvals.request(&id, subject, timeout).await?;
        if params.two_phase {
            return Ok(state(approval, decision).status("accepted"));
        }
        self.handle(ApprovalWaitParams::new(id), caller).await
    }
}

#[async_trait]
impl Handle<ApprovalWaitParams> for ApprovalMethods {
    async fn handle(
        &self,
        params: ApprovalWaitParams,
        caller: &Caller,
    ) -> Result<ApprovalState, Error> {
        tokio::select! {
            biased;
            settled = self.approvals.wait(&params.id) => {
                settled.map(|(approval, decision)| state(approval, decision))
            }
            error = caller.interrupted() => Err(error),
        }
    }
}

fn state(
    approval: cheliped_agents::PendingApproval,
    decision: Option<cheliped_agents::Decision>,
) -> ApprovalState {
    let decision = decision.map(present::decision);
    ApprovalState::new(approval.id, decision, approval.created_at_ms, approval.expires_at_ms)
}
