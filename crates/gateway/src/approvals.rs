//! Calls that wait for a person. The record holds the decision; the run is parked, and reads it
//! whenever it is woken.

mod erase;

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Attempt, Run};
use cheliped_delivery::Delivery;
use cheliped_protocol::wire::{
    ApprovalResolved, ApprovalSubject, Decision, Error, Event, PendingApproval,
};
use cheliped_sessions::SessionKey;
use cheliped_store::{Records, StoreError, Table};
use cheliped_types::{ApprovalRequest, Principal, ReplyPayload, RunKey};
use cheliped_worker::Approval;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::access;
use crate::core::{Core, Shared};
use crate::digest::digest;
use crate::methods::{Refusal, store_failed};

pub(crate) const PATIENCE: Duration = Duration::from_mins(30);
const KEPT: Duration = Duration::from_hours(24);
const STANDING: Duration = Duration::from_hours(30 * 24);
/// Short enough to type in a chat.
const ID_BYTES: usize = 6;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) approval: PendingApproval,
    pub(crate) decision: Option<Decision>,
    waiter: Option<Waiter>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Waiter {
    session: SessionKey,
    run: RunKey,
    /// A run that has recorded more steps has gone on without the call.
    steps: u32,
    /// The scope of the guest whose call it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
}

pub(crate) struct Approvals {
    pub(crate) records: Table<Record>,
    /// What was allowed always, by the digest of agent, folder, command and, for a guest, scope.
    standing: Table<()>,
    pub(crate) decided: Notify,
}

impl Approvals {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        Self {
            records: Table::new(records.clone(), "approvals").expiring(KEPT),
            standing: Table::new(records, "standing-approvals").expiring(STANDING),
            decided: Notify::new(),
        }
    }
}

fn standing_key(subject: &ApprovalSubject, scope: Option<&str>) -> String {
    let [agent, cwd] =
        [&subject.agent_id, &subject.cwd].map(|part| part.as_deref().unwrap_or_default());
    digest(&[&[agent, cwd, &subject.command], scope.as_slice()].concat(), 32)
}

impl Record {
    /// One that a client asks for, and that no run waits on.
    pub(crate) fn outside(approval: PendingApproval) -> Self {
        Self { approval, decision: None, waiter: None }
    }

    pub(crate) async fn is_pending(&self, shared: &Shared) -> Result<bool, StoreError> {
        let is_undecided =
            self.decision.is_none() && shared.clock.now() < self.approval.expires_at_ms;
        let Some(waiter) = self.waiter.as_ref().filter(|_| is_undecided) else {
            return Ok(is_undecided);
        };
        Ok(shared
            .store
            .run(&waiter.run)
            .await?
            .is_some_and(|run| run.is_open() && run.steps <= waiter.steps))
    }
}

/// Stores `new` and tells clients, unless its id is there. Returns what is stored.
pub(crate) async fn file(shared: &Shared, new: &Record) -> Result<Record, StoreError> {
    let add = |stored: &mut Option<Record>| {
        (stored.is_none(), stored.get_or_insert_with(|| new.clone()).clone())
    };
    let (is_new, record) = shared.approvals.records.update(&new.approval.id, add).await?;
    if is_new {
        shared.hub.publish(Event::ApprovalRequested(record.approval.clone()), &[]);
    }
    Ok(record)
}

/// How `request` stands for the call that `attempt` is at. Safe to repeat.
pub(crate) async fn ask(
    shared: &Shared,
    attempt: &Attempt,
    principal: &Principal,
    request: &ApprovalRequest,
) -> Result<Approval, StoreError> {
    let (run, steps, now) = (attempt.run(), attempt.steps().await, shared.clock.now());
    let scope = principal.scope();
    let guest = principal.person().filter(|_| !principal.is_owner()).map(|guest| {
        format!("The guest {} on {} asks for it. ", serde_json::json!(guest.id), guest.channel)
    });
    let subject = (ApprovalSubject::new(&request.subject).cwd(request.cwd.clone()))
        .warning_text(guest.unwrap_or_default() + &request.reason)
        .agent_id(run.session.agent().to_owned())
        .session_key(run.session.wire_name().to_owned())
        .run_id(run.key().id().to_owned());
    let grant = standing_key(&subject, scope.as_deref());
    let id = digest(
        &[run.key().as_str(), &run.accepted_at.as_millis().to_string(), &steps.to_string(), &grant],
        ID_BYTES,
    );
    if shared.approvals.records.get(&id).await?.is_none()
        && shared.approvals.standing.get(&grant).await?.is_some()
    {
        return Ok(Approval::Granted);
    }
    let waiter = Waiter { session: run.session.clone(), run: run.key().clone(), steps, scope };
    let new = Record {
        waiter: Some(waiter),
        ..Record::outside(PendingApproval::new(id, subject, now, now + PATIENCE))
    };
    let Record { approval, decision, .. } = file(shared, &new).await?;
    Ok(match decision {
        Some(Decision::AllowOnce | Decision::AllowAlways) => Approval::Granted,
        Some(_) => Approval::Refused("the user denied it".into()),
        None if approval.expires_at_ms <= now => {
            Approval::Refused("nobody approved it in time".into())
        }
        None => {
            ask_in_chat(shared, run, principal, &approval).await?;
            Approval::Pending(approval.expires_at_ms)
        }
    })
}

/// A sub-agent has no chat of its own, and asks in that of whoever started the work. A guest cannot
/// decide, so an owner is asked.
async fn ask_in_chat(
    shared: &Shared,
    run: &Run,
    principal: &Principal,
    approval: &PendingApproval,
) -> Result<(), StoreError> {
    let PendingApproval { id, request, .. } = approval;
    let mut route = run.request.lineage().find_map(|request| request.deliver_to.clone());
    if !principal.is_owner() {
        if let Some(own) = route {
            let text =
                ReplyPayload::new("This needs the owner's approval, which has been asked for.");
            shared.courier.send(&format!("approval-awaited:{id}"), own, text).await?;
        }
        route = access::owner_route(shared, None).await?;
    }
    let Some(route) = route else { return Ok(()) };
    // Indented, so that nothing in the command can end the block and pass for our words.
    let command = request.command.replace("\r\n", "\n").replace(['\n', '\r'], "\n    ");
    let text = format!(
        "This needs your approval. {}\n\n    {command}\n\nAnswer `/approve {id} allow-once`, or with `allow-always` or `deny`.",
        request.warning_text.as_deref().unwrap_or_default()
    );
    let question = ReplyPayload::new(text);
    let delivery = Delivery::pending(format!("approval:{id}"), route, question, shared.clock.now());
    shared.courier.enqueue(delivery.sessions(run.session_names())).await
}

/// Records `decision` and wakes the run. After a failure, the same call again completes it.
pub(crate) async fn resolve(core: &Core, id: &str, decision: Decision) -> Result<(), Error> {
    let (approvals, unknown) =
        (&core.approvals, || Error::invalid("unknown or expired approval id"));
    let found = approvals.records.get(id).await.map_err(store_failed)?.ok_or_else(unknown)?;
    if found.decision.is_none() && !found.is_pending(core).await.map_err(store_failed)? {
        return Err(unknown());
    }
    let decide = |stored: &mut Option<Record>| {
        stored
            .as_mut()
            .map(|record| (record.decision.is_none(), *record.decision.get_or_insert(decision)))
    };
    let (is_new, stands) =
        approvals.records.update(id, decide).await.map_err(store_failed)?.ok_or_else(unknown)?;
    if stands != decision {
        return Err(Error::invalid(format!("the approval is already resolved, as {stands}")));
    }
    let request = found.approval.request;
    if is_new {
        approvals.decided.notify_waiters();
        core.hub.publish(
            Event::ApprovalResolved(ApprovalResolved::new(
                id,
                decision,
                core.clock.now(),
                request.clone(),
            )),
            &[],
        );
    }
    let Some(Waiter { session, run, scope, .. }) = found.waiter else { return Ok(()) };
    if decision == Decision::AllowAlways {
        crate::erase::note_grant(core, &run, &standing_key(&request, scope.as_deref()))
            .await
            .map_err(store_failed)?;
        approvals
            .standing
            .update(&standing_key(&request, scope.as_deref()), |grant| *grant = Some(()))
            .await
            .map_err(store_failed)?;
    }
    let wake = |draft: &mut cheliped_admission::Draft| {
        draft.wake(&run);
        Ok::<_, Refusal>(())
    };
    Ok(core.ledger.transact(&session, wake).await?)
}
