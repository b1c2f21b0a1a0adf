//! Calls that wait for a person. The record holds the decision; the run is parked, and reads it
//! whenever it is woken.

mod clients;
mod erase;
mod standing;

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Attempt, Draft, Run};
use cheliped_delivery::{Courier, Delivery};
use cheliped_sessions::SessionKey;
use cheliped_store::digest::digest;
use cheliped_store::{StoreError, Table};
use cheliped_types::{ApprovalDecision, ApprovalRequest, Principal, ReplyPayload, RunKey};
use cheliped_worker::Approval;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use self::standing::StandingApproval;
use crate::access::Access;
use crate::decision::{ApprovalSubject, Decision, PendingApproval, Reviewer};
use crate::error::{Error, Missing};
use crate::events::Event;
use crate::sessions::Sessions;
use crate::traces;

/// How long a request waits for its decision, unless it says otherwise.
const LIFE: Duration = Duration::from_mins(30);
const MAX_LIFE: Duration = Duration::from_hours(365 * 24);
/// How long a record outlasts its request.
const KEPT: Duration = Duration::from_hours(24);
const STANDING: Duration = Duration::from_hours(30 * 24);
const TABLE: &str = "approvals";
/// Short enough to type in a chat.
const ID_BYTES: usize = 6;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    approval: PendingApproval,
    decision: Option<Decision>,
    /// Who made the decision, when and why. A record of format 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    review: Option<ApprovalDecision>,
    waiter: Option<Waiter>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Waiter {
    session: SessionKey,
    run: RunKey,
    /// A run that has recorded more steps has gone on without the call.
    steps: u32,
    /// The scope of the guest whose call it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
}

/// The calls that wait for a person's decision.
#[derive(Debug)]
pub struct Approvals {
    sessions: Arc<Sessions>,
    access: Arc<Access>,
    courier: Courier,
    records: Table<Record>,
    /// What was allowed always, by the digest of agent, folder, command and, for a guest, scope.
    standing: Table<Option<StandingApproval>>,
    /// Wakes the clients that wait for a decision. It outlives a reload.
    decided: Arc<Notify>,
}

fn unknown() -> Error {
    Error::NotFound(Missing::Approval)
}

/// What the ids of a tenant's approvals start with, or with `user` those of one of its users.
fn id_prefix(tenant: &str, user: Option<&str>) -> String {
    digest(&[tenant], 4) + &user.map(|user| digest(&[tenant, user], 4)).unwrap_or_default()
}

fn standing_key(subject: &ApprovalSubject, scope: Option<&str>) -> String {
    let [agent, cwd] =
        [&subject.agent_id, &subject.cwd].map(|part| part.as_deref().unwrap_or_default());
    digest(&[&[agent, cwd, &subject.command], scope.as_slice()].concat(), 32)
}

impl Approvals {
    pub(crate) fn new(
        sessions: Arc<Sessions>,
        access: Arc<Access>,
        courier: Courier,
        decided: Arc<Notify>,
    ) -> Self {
        Self {
            records: Table::new(sessions.store.clone(), TABLE),
            standing: Table::new(sessions.store.clone(), "standing-approvals").expiring(STANDING),
            sessions,
            access,
            courier,
            decided,
        }
    }

    /// The table through which the record of `approval` is written.
    fn keeping(&self, approval: &PendingApproval) -> Table<Record> {
        let left = approval.expires_at_ms.since(self.sessions.now());
        Table::new(self.sessions.store.clone(), TABLE).expiring(left + KEPT)
    }

    async fn is_pending(&self, record: &Record) -> Result<bool, StoreError> {
        let is_undecided =
            record.decision.is_none() && self.sessions.now() < record.approval.expires_at_ms;
        let Some(waiter) = record.waiter.as_ref().filter(|_| is_undecided) else {
            return Ok(is_undecided);
        };
        let run = self.sessions.store.run(&waiter.run).await?;
        Ok(run.is_some_and(|run| run.is_open() && run.steps <= waiter.steps))
    }

    /// Stores `new` and tells clients, unless its id is there. Returns what is stored.
    async fn file(&self, new: &Record) -> Result<Record, StoreError> {
        let add = |stored: &mut Option<Record>| {
            (stored.is_none(), stored.get_or_insert_with(|| new.clone()).clone())
        };
        let (is_new, record) = self.keeping(&new.approval).update(&new.approval.id, add).await?;
        if is_new {
            self.sessions.observer.notify(Event::ApprovalRequested(&record.approval));
        }
        Ok(record)
    }

    /// How `request` stands for the call that `attempt` is at. Safe to repeat.
    pub(crate) async fn ask(
        &self,
        attempt: &Attempt,
        principal: &Principal,
        request: &ApprovalRequest,
    ) -> Result<Approval, StoreError> {
        let run = attempt.run();
        let steps = attempt.steps().await;
        let now = self.sessions.now();
        let scope = principal.scope();
        let guest = principal.person().filter(|_| !principal.is_owner()).map(|guest| {
            format!("The guest {} on {} asks for it. ", serde_json::json!(guest.id), guest.channel)
        });
        let subject = ApprovalSubject::new(&request.subject)
            .cwd(request.cwd.clone())
            .warning_text(guest.unwrap_or_default() + &request.reason)
            .agent_id(run.session.agent())
            .session_key(run.session.wire_name())
            .run_id(run.key().id())
            .call(request.call.clone())
            .user(principal.user().cloned())
            .conversation(attempt.session().entry.as_ref().and_then(|it| it.conversation.clone()));
        let grant = standing_key(&subject, scope.as_deref());
        let id = digest(
            &[
                run.key().as_str(),
                &run.accepted_at.as_millis().to_string(),
                &steps.to_string(),
                &grant,
            ],
            ID_BYTES,
        );
        let id = principal.user().map(|it| id_prefix(&it.tenant, Some(&it.id))).unwrap_or_default()
            + &id;
        if self.records.get(&id).await?.is_none() && self.standing.get(&grant).await?.is_some() {
            return Ok(Approval::Granted);
        }
        let waiter = Waiter { session: run.session.clone(), run: run.key().clone(), steps, scope };
        let life = request.expires_in.unwrap_or(LIFE).min(MAX_LIFE);
        let approval = PendingApproval::new(id, subject, now, now + life);
        let new = Record { approval, decision: None, review: None, waiter: Some(waiter) };
        let Record { approval, decision, review, .. } = self.file(&new).await?;
        Ok(match decision {
            Some(decision) => Approval::Decided(
                review.unwrap_or_else(|| ApprovalDecision::new(decision != Decision::Deny, now)),
            ),
            None if approval.expires_at_ms <= now => {
                Approval::Refused("nobody approved it in time".into())
            }
            // The application asks for its users.
            None if principal.user().is_some() => Approval::Pending(approval.expires_at_ms),
            None => {
                self.ask_in_chat(run, principal, &approval).await?;
                Approval::Pending(approval.expires_at_ms)
            }
        })
    }

    /// A sub-agent has no chat of its own, and asks in that of whoever started the work. A guest
    /// cannot decide, so an owner is asked.
    async fn ask_in_chat(
        &self,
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
                self.courier.send(&format!("approval-awaited:{id}"), own, text).await?;
            }
            route = self.access.owner_route(None).await?;
        }
        let Some(route) = route else { return Ok(()) };
        // Indented, so that nothing in the command can end the block and pass for our words.
        let command = request.command.replace("\r\n", "\n").replace(['\n', '\r'], "\n    ");
        let text = format!(
            "This needs your approval. {}\n\n    {command}\n\nAnswer `/approve {id} allow-once`, or with `allow-always` or `deny`.",
            request.warning_text.as_deref().unwrap_or_default()
        );
        let question = ReplyPayload::new(text).buttons(Decision::buttons(id));
        let delivery =
            Delivery::pending(format!("approval:{id}"), route, question, self.sessions.now());
        self.courier.enqueue(delivery.sessions(run.session_names())).await
    }

    /// Records `decision` and wakes the run. After a failure, the same call again completes it.
    pub async fn resolve(&self, id: &str, decision: Decision, by: Reviewer) -> Result<(), Error> {
        let found = self.find(id).await?;
        if found.decision.is_none() && !self.is_pending(&found).await? {
            return Err(unknown());
        }
        let review = ApprovalDecision::new(decision != Decision::Deny, self.sessions.now());
        let review = review.by(by.name).reason(by.reason);
        let decide = |stored: &mut Option<Record>| {
            let record = stored.as_mut()?;
            let is_new = record.decision.is_none();
            if is_new {
                record.review = Some(review.clone());
            }
            Some((is_new, *record.decision.get_or_insert(decision)))
        };
        let decided = self.keeping(&found.approval).update(id, decide).await?;
        let (is_new, stored) = decided.ok_or_else(unknown)?;
        if stored != decision {
            let why = "the approval is already resolved, with another decision";
            return Err(Error::AlreadyResolved(why.into()));
        }
        let request = &found.approval.request;
        if is_new {
            self.decided.notify_waiters();
            self.sessions.observer.notify(Event::ApprovalResolved(&found.approval, decision));
        }
        let Some(Waiter { session, run, scope, .. }) = found.waiter else { return Ok(()) };
        if decision == Decision::AllowAlways {
            let grant = standing_key(request, scope.as_deref());
            traces::note_grant(&self.sessions, &run, &grant).await?;
            let subject = ApprovalSubject::new(&request.command)
                .cwd(request.cwd.clone())
                .agent_id(request.agent_id.clone());
            let standing = StandingApproval::new(&grant)
                .subject(subject)
                .expires_at(self.sessions.now() + STANDING);
            self.standing.update(&grant, |stored| *stored = Some(Some(standing.clone()))).await?;
        }
        let wake = |draft: &mut Draft| {
            draft.wake(&run);
            Ok::<_, Error>(())
        };
        self.sessions.ledger.transact(&session, wake).await
    }
}
