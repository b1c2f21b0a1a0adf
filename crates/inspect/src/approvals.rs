//! The approvals that no longer wait, and those that stand.

use cheliped_agents::{Approvals, Decision, Error, SettledApproval};
use cheliped_protocol::wire::{
    self, ApprovalHistory, ApprovalHistoryParams, ApprovalOrigin, ApprovalPresentation,
    ApprovalReviewer, Done, GrantRevokeParams, GrantsList, GrantsListParams, PastApproval,
    StandingGrant,
};

/// Answers `approval.history`.
pub async fn approval_history(
    approvals: &Approvals,
    params: ApprovalHistoryParams,
) -> Result<ApprovalHistory, Error> {
    let offset = params.cursor.as_deref().map_or(Ok(0), str::parse::<usize>);
    let offset = offset.map_err(|_| Error::invalid("cursor must be a result's nextCursor"))?;
    let mut settled = approvals.settled().await?;
    settled.retain(|_| params.kind.as_deref().is_none_or(|kind| kind == "exec"));
    let next = offset.saturating_add(params.limit.unwrap_or(50).clamp(1, 100));
    let cursor = (next < settled.len()).then(|| next.to_string());
    let items = Vec::from_iter(settled.into_iter().take(next).skip(offset).map(past));
    Ok(ApprovalHistory::new(items).next_cursor(cursor))
}

fn past(SettledApproval { approval, decision, at, by, .. }: SettledApproval) -> PastApproval {
    let (status, reason, decision) = match decision {
        Some(Decision::AllowOnce) => ("allowed", "user", Some(wire::Decision::AllowOnce)),
        Some(Decision::AllowAlways) => ("allowed", "user", Some(wire::Decision::AllowAlways)),
        Some(_) => ("denied", "user", Some(wire::Decision::Deny)),
        None if at == approval.expires_at_ms => ("expired", "timeout", None),
        None => ("cancelled", "run-aborted", None),
    };
    let asked = approval.request;
    let shown = ApprovalPresentation::new(asked.command, wire::Decision::ALL)
        .warning_text(asked.warning_text);
    let origin = ApprovalOrigin::new().agent_id(asked.agent_id).session_key(asked.session_key);
    let path = format!("/approve/{}", approval.id);
    PastApproval::new(
        approval.id,
        path,
        approval.created_at_ms,
        approval.expires_at_ms,
        at,
        shown,
        origin,
        status,
        reason,
    )
    .decision(decision)
    .resolver(by.map(|name| {
        ApprovalReviewer::new(if name.starts_with("device:") { "device" } else { "runtime" }, name)
    }))
}

/// Answers `exec.approval.grants.list`.
pub async fn grants(approvals: &Approvals, _: GrantsListParams) -> Result<GrantsList, Error> {
    let grants = approvals.standing().await?.into_iter().map(|it| match it.subject {
        Some(subject) => StandingGrant::new(it.id, subject.command, it.expires_at)
            .agent_id(subject.agent_id)
            .cwd(subject.cwd),
        None => StandingGrant::new(it.id, "(a command that an earlier release has allowed)", None),
    });
    Ok(GrantsList::new(Vec::from_iter(grants)))
}

/// Answers `exec.approval.grants.revoke`.
pub async fn revoke_grant(approvals: &Approvals, params: GrantRevokeParams) -> Result<Done, Error> {
    approvals.revoke(&params.grant_id).await.map(|()| Done::new())
}
