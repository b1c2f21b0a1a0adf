//! Erasing the results that jobs have had in a session, or for it.

use cheliped_cron::{Authority, CronError, CronJob, CronRemoveParams, LoggedRun};
use cheliped_store::StoreError;

use super::{Eraser, Scope};
use crate::error::Error;

impl Eraser {
    /// A user's job would bring its conversation back, so it goes with it.
    pub(super) async fn remove_jobs(&self, scope: &Scope) -> Result<(), Error> {
        let is_erased = |job: &CronJob, authority: &Authority| {
            let session = authority.session_key.as_ref().and_then(|key| key.parse().ok());
            session.is_some_and(|session| scope.covers(&session, job.created_at_ms))
        };
        for (job, _) in self.scheduler.filter(is_erased).await? {
            match self.scheduler.remove(CronRemoveParams::new(job.id)).await {
                Ok(_) | Err(CronError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The jobs of owners and guests stay, since they are part of the schedule and not of a conversation.
    pub(super) async fn erase_job_history(&self, scope: &Scope) -> Result<(), StoreError> {
        let is_erased = |run: LoggedRun<'_>| {
            let is_in_scope = |name: &str| {
                let session = match name.parse() {
                    Ok(session) => Ok(session),
                    Err(_) => {
                        self.settings.roster.key(name, run.agent_id).map(|(_, session)| session)
                    }
                };
                session.is_ok_and(|session| scope.covers(&session, run.started_at))
            };
            run.session.into_iter().chain(run.home).any(is_in_scope)
        };
        self.scheduler.erase_history(is_erased).await
    }
}
