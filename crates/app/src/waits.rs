//! How an open run stands: what it has stored, and what it waits for.

use cheliped_admission::{Run, Visibility};
use cheliped_agents::Error;
use cheliped_sessions::{Audience, TranscriptEntry};
use cheliped_types::CallState;

use crate::{Approval, Message, Node, WaitingCall};

/// What a parked run waits for. Both lists are empty while it works, and after its end.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Waits {
    /// The calls that wait for a person's decision.
    pub approvals: Vec<Approval>,
    /// The calls that wait for their results.
    pub calls: Vec<WaitingCall>,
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
    let mut pending = match run.request.user() {
        Some(user) => approvals.pending_for(&user.tenant, Some(&user.id)).await?,
        None => approvals.pending().await?,
    };
    pending.retain(|approval| {
        approval.request.run_id.as_deref() == Some(run.key().id())
            && approval.request.session_key.as_deref() == Some(run.session.wire_name())
    });
    Ok(pending.into_iter().map(Approval::from).collect())
}
