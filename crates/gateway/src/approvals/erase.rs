//! Erasing the approvals of sessions.

use cheliped_protocol::wire::Decision;
use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;

use super::{Record, standing_key};
use crate::core::Shared;
use crate::erase::Scope;

impl super::Approvals {
    /// Deletes the requests of the sessions in `scope`, and withdraws what was allowed always in them.
    pub(crate) async fn erase(&self, shared: &Shared, scope: &Scope) -> Result<(), StoreError> {
        let is_erased = |record: &Record| {
            session(shared, record)
                .is_some_and(|session| scope.covers(&session, record.approval.created_at_ms))
        };
        for grant in scope.grants() {
            self.standing.remove(grant).await?;
        }
        for (id, record) in self.records.find(is_erased).await? {
            if record.decision == Some(Decision::AllowAlways) {
                let guest = record.waiter.as_ref().and_then(|waiter| waiter.scope.as_deref());
                self.standing.remove(&standing_key(&record.approval.request, guest)).await?;
            }
            self.records.remove(&id).await?;
        }
        self.decided.notify_waiters();
        Ok(())
    }
}

/// The session of the run that waits for `record`, or else the one that its client named.
fn session(shared: &Shared, record: &Record) -> Option<SessionKey> {
    if let Some(waiter) = &record.waiter {
        return Some(waiter.session.clone());
    }
    let request = &record.approval.request;
    let named = shared.agents.key(request.session_key.as_ref()?, request.agent_id.as_deref());
    named.ok().map(|(_, session)| session)
}
