//! Erasing the approvals of sessions.

use std::collections::BTreeSet;

use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::Timestamp;

use super::{Approvals, Record, standing_key};
use crate::decision::{ApprovalSubject, Decision};

impl Approvals {
    /// Deletes the requests for which `is_erased` holds of their session and their time, and
    /// withdraws what was allowed always by those, and the `grants`.
    pub(crate) async fn erase(
        &self,
        grants: &BTreeSet<String>,
        is_erased: impl Fn(&SessionKey, Timestamp) -> bool,
    ) -> Result<(), StoreError> {
        let is_erased = |record: &Record| {
            let session = self.session_of(record);
            session.is_some_and(|session| is_erased(&session, record.approval.created_at_ms))
        };
        for grant in grants {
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

    /// The session of the run that waits for `record`, or else the one that its client named.
    fn session_of(&self, record: &Record) -> Option<SessionKey> {
        if let Some(waiter) = &record.waiter {
            return Some(waiter.session.clone());
        }
        let ApprovalSubject { session_key, agent_id, .. } = &record.approval.request;
        let named = self.sessions.settings.roster.key(session_key.as_ref()?, agent_id.as_deref());
        named.ok().map(|(_, session)| session)
    }
}
