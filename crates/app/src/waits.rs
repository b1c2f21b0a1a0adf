//! How an open run stands: what it has stored, and what it waits for.

use cheliped_admission::{Run, Visibility};
use cheliped_agents::{Decision, Error, Missing, Reviewer};
use cheliped_sessions::{Audience, TranscriptEntry};
use cheliped_types::{CallState, Principal};

use crate::{Approval, Message, Node, RunHandle, WaitingCall};

/// What a parked run waits for. Both lists are empty while it works, and after its end.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Waits {
    /// The calls that wait for a person's decision.
    pub approvals: Vec<Approval>,
    /// The calls that wait for their results.
    pub calls: Vec<WaitingCall>,
}

impl RunHandle {
    /// What the run waits for at this moment.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if the run is no longer kept.
    pub async fn waits(&self) -> Result<Waits, Error> {
        let source = self.source();
        let run = source.run().await?;
        if !run.is_parked() {
            return Ok(Waits::default());
        }
        let calls = run.open_calls.iter().filter_map(WaitingCall::of).collect();
        Ok(Waits { approvals: approvals(&*source.node, &run).await?, calls })
    }

    /// The messages that the run has stored so far, its input first.
    ///
    /// # Errors
    ///
    /// As [`waits`](Self::waits).
    pub async fn messages(&self) -> Result<Vec<Message>, Error> {
        let source = self.source();
        let (run, store) = (source.run().await?, source.node.services().sessions.store.clone());
        Ok(messages_of(&run, store.transcript(&run.session, run.positions.clone()).await?)
            .collect())
    }

    /// Decides on one of the run's approvals.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] unless the run waits for `approval`.
    pub async fn decide(
        &self,
        approval: &str,
        decision: Decision,
        by: Reviewer,
    ) -> Result<(), Error> {
        if self.waits().await?.approvals.iter().all(|it| it.id != approval) {
            return Err(Error::NotFound(Missing::Approval));
        }
        crate::scope::check_reviewer(&by)?;
        self.source().node.services().approvals.resolve(approval, decision, by).await
    }
}

/// Those of `entries` that are messages of `run`.
pub(crate) fn messages_of(
    run: &Run,
    entries: Vec<TranscriptEntry>,
) -> impl Iterator<Item = Message> {
    let own = entries.into_iter().filter(|entry| entry.run.as_ref() == Some(run.key()));
    own.filter_map(|mut entry| {
        // No conversation shows them, but whoever has the run may read them while it lasts.
        if run.request.visibility == Visibility::Internal {
            entry.audience = Audience::All;
        }
        Message::of(entry)
    })
}

pub(crate) async fn approvals(node: &dyn Node, run: &Run) -> Result<Vec<Approval>, Error> {
    if run.open_calls.iter().all(|open| open.state != CallState::Held) {
        return Ok(Vec::new());
    }
    let approvals = node.services().approvals.clone();
    let mut pending = match run.request.requester.principal.as_ref().and_then(Principal::user) {
        Some(user) => approvals.pending_for(&user.tenant, Some(&user.id)).await?,
        None => approvals.pending().await?,
    };
    pending.retain(|approval| {
        approval.request.run_id.as_deref() == Some(run.key().id())
            && approval.request.session_key.as_deref() == Some(run.session.wire_name())
    });
    Ok(pending.into_iter().map(Approval::from).collect())
}
