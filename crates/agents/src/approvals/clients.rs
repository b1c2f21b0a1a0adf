//! Approvals as a client sees them, including those that it asks for by itself.

use std::pin::pin;
use std::time::Duration;

use super::{Approvals, LIFE, Record, id_prefix, unknown};
use crate::decision::{ApprovalSubject, Decision, PendingApproval, SettledApproval};
use crate::error::Error;
use crate::input;

impl Approvals {
    pub(super) async fn find(&self, id: &str) -> Result<Record, Error> {
        self.records.get(input::name("id", id)?).await?.ok_or_else(unknown)
    }

    /// The approvals that wait for a decision, oldest first.
    pub async fn pending(&self) -> Result<Vec<PendingApproval>, Error> {
        self.pending_under("").await
    }

    /// Those of the [`pending`](Self::pending) approvals that are for the users of `tenant`, or only
    /// for its `user`. Reads no others.
    pub async fn pending_for(
        &self,
        tenant: &str,
        user: Option<&str>,
    ) -> Result<Vec<PendingApproval>, Error> {
        let mut pending = self.pending_under(&id_prefix(tenant, user)).await?;
        pending.retain(|approval| approval.is_for(tenant, user));
        Ok(pending)
    }

    /// Fails as not found unless `id` is an approval for a user of `tenant`, or for its `user`.
    pub async fn check_for(&self, id: &str, tenant: &str, user: Option<&str>) -> Result<(), Error> {
        let id = input::name("id", id).map_err(|_| unknown())?;
        self.find(id).await?.approval.is_for(tenant, user).then_some(()).ok_or_else(unknown)
    }

    /// The approvals that no longer wait and are still kept, the latest first.
    pub async fn settled(&self) -> Result<Vec<SettledApproval>, Error> {
        let (mut settled, now) = (Vec::new(), self.sessions.now());
        for record in self.records.all("").await? {
            if !self.is_pending(&record).await? {
                let Record { approval, decision, review, .. } = record;
                let lapsed =
                    Some(approval.expires_at_ms).filter(|at| *at <= now && decision.is_none());
                let at =
                    review.as_ref().map(|it| it.at).or(lapsed).unwrap_or(approval.created_at_ms);
                settled.push(
                    SettledApproval::new(approval, at)
                        .decision(decision)
                        .by(review.and_then(|it| it.by)),
                );
            }
        }
        settled.sort_by_key(|it| std::cmp::Reverse(it.at));
        Ok(settled)
    }

    async fn pending_under(&self, prefix: &str) -> Result<Vec<PendingApproval>, Error> {
        let mut pending = Vec::new();
        for record in self.records.all(prefix).await? {
            if self.is_pending(&record).await? {
                pending.push(record.approval);
            }
        }
        pending.sort_by_key(|approval| approval.created_at_ms);
        Ok(pending)
    }

    /// The approval `id`. Fails as [`Error::Invalid`] unless it still waits for a decision.
    pub async fn get(&self, id: &str) -> Result<PendingApproval, Error> {
        let record = self.find(id).await?;
        if !self.is_pending(&record).await? {
            return Err(Error::invalid("the approval is resolved or has expired"));
        }
        Ok(record.approval)
    }

    /// Asks for an approval that no run waits on, for at most `timeout` and at most 30 minutes. A
    /// repeat returns the stored approval, with its decision if there is one.
    pub async fn request(
        &self,
        id: &str,
        subject: ApprovalSubject,
        timeout: Duration,
    ) -> Result<(PendingApproval, Option<Decision>), Error> {
        let now = self.sessions.now();
        let approval = PendingApproval::new(id, subject, now, now + timeout.min(LIFE));
        let new = Record { approval, decision: None, review: None, waiter: None };
        let record = self.file(&new).await?;
        if record.approval.request != new.approval.request {
            return Err(Error::invalid("another approval has this id"));
        }
        Ok((record.approval, record.decision))
    }

    /// Waits until the approval `id` is decided or has lapsed. Cancel-safe.
    pub async fn wait(&self, id: &str) -> Result<(PendingApproval, Option<Decision>), Error> {
        loop {
            let mut decided = pin!(self.decided.notified());
            decided.as_mut().enable();
            let record = self.find(id).await?;
            if !self.is_pending(&record).await? {
                let record = self.find(id).await?;
                return Ok((record.approval, record.decision));
            }
            let left = record.approval.expires_at_ms.since(self.sessions.now());
            // Another node may decide.
            let poll = self.sessions.settings.config.ledger.poll;
            let _ = tokio::time::timeout(left.min(poll), decided).await;
        }
    }
}
