//! `exec.approval.*`.

use std::pin::pin;
use std::time::Duration;

use cheliped_protocol::wire::{
    ApprovalDetails, ApprovalGetParams, ApprovalListParams, ApprovalRequestParams,
    ApprovalResolveParams, ApprovalState, ApprovalWaitParams, Decision, Done, Error,
    PendingApproval,
};

use super::{Handler, input, store_failed, wait};
use crate::approvals::{self, PATIENCE, Record};
use crate::caller::Caller;
use crate::core::Core;

const MAX_REQUEST_BYTES: usize = 64 << 10;

impl Handler for ApprovalListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Vec<PendingApproval>, Error> {
        let mut pending = Vec::new();
        for record in core.approvals.records.all("").await.map_err(store_failed)? {
            if record.is_pending(core).await.map_err(store_failed)? {
                pending.push(record.approval);
            }
        }
        pending.sort_by_key(|approval| approval.created_at_ms);
        Ok(pending)
    }
}

impl Handler for ApprovalGetParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<ApprovalDetails, Error> {
        let record = find(core, &self.id).await?;
        if !record.is_pending(core).await.map_err(store_failed)? {
            return Err(Error::invalid("the approval is resolved or has expired"));
        }
        let PendingApproval { id, request, expires_at_ms, .. } = record.approval;
        let decisions = [Decision::AllowOnce, Decision::AllowAlways, Decision::Deny];
        Ok(ApprovalDetails::new(id, request.command, decisions, request.agent_id, expires_at_ms))
    }
}

impl Handler for ApprovalResolveParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Done, Error> {
        approvals::resolve(core, input::name("id", &self.id)?, self.decision)
            .await
            .map(|()| Done::new(true))
    }
}

impl Handler for ApprovalRequestParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<ApprovalState, Error> {
        let size = serde_json::to_vec(&self.request).map_or(usize::MAX, |json| json.len());
        if self.request.command.trim().is_empty() || size > MAX_REQUEST_BYTES {
            return Err(Error::invalid(
                "command must not be empty, and the request at most 64 KiB",
            ));
        }
        let id = input::optional_name("id", &self.id)?
            .map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
        let (now, patience) =
            (core.clock.now(), self.timeout_ms.map_or(PATIENCE, Duration::from_millis));
        let new = Record::outside(PendingApproval::new(
            &id,
            self.request,
            now,
            now + patience.min(PATIENCE),
        ));
        let record = approvals::file(core, &new).await.map_err(store_failed)?;
        if record.approval.request != new.approval.request {
            return Err(Error::invalid("another approval has this id"));
        }
        if self.two_phase {
            return Ok(state(record).status("accepted".to_owned()));
        }
        ApprovalWaitParams::new(id).handle(core, caller).await
    }
}

impl Handler for ApprovalWaitParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<ApprovalState, Error> {
        loop {
            let mut decided = pin!(core.approvals.decided.notified());
            decided.as_mut().enable();
            let record = find(core, &self.id).await?;
            if !record.is_pending(core).await.map_err(store_failed)? {
                return Ok(state(find(core, &self.id).await?));
            }
            let pause =
                record.approval.expires_at_ms.since(core.clock.now()).min(core.config.ledger.poll);
            tokio::select! {
                error = wait::interrupted(core, caller) => return Err(error),
                _ = tokio::time::timeout(pause, decided) => {}
            }
        }
    }
}

async fn find(core: &Core, id: &str) -> Result<Record, Error> {
    let record = core.approvals.records.get(input::name("id", id)?).await.map_err(store_failed)?;
    record.ok_or_else(|| Error::invalid("unknown or expired approval id"))
}

fn state(Record { approval, decision, .. }: Record) -> ApprovalState {
    ApprovalState::new(approval.id, decision, approval.created_at_ms, approval.expires_at_ms)
}
