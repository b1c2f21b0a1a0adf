//! The commands that somebody has allowed always.

use cheliped_types::{Timestamp, is_default, record};

use super::Approvals;
use crate::{ApprovalSubject, Error, Missing};

record! {
    /// A command that runs without a question, for 30 days.
    pub struct StandingApproval {
        /// The id by which it is revoked.
        id: String,
    } optional {
        /// What was allowed. Format 1 has not stored that.
        subject: Option<ApprovalSubject>,
        /// When it lapses, if that is known.
        expires_at: Option<Timestamp>,
    }
}

impl Approvals {
    /// The commands that have been allowed always.
    pub async fn standing(&self) -> Result<Vec<StandingApproval>, Error> {
        let found = self.standing.find(|_| true).await?.into_iter();
        Ok(found.map(|(id, stored)| stored.unwrap_or_else(|| StandingApproval::new(id))).collect())
    }

    /// Has the command of the standing approval `id` asked about again.
    pub async fn revoke(&self, id: &str) -> Result<(), Error> {
        self.standing
            .get(crate::input::name("grantId", id)?)
            .await?
            .ok_or(Error::NotFound(Missing::Approval))?;
        Ok(self.standing.remove(id).await?)
    }
}
