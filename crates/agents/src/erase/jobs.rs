//! Erasing the results that jobs have had in a session, or for it.

use cheliped_cron::LoggedRun;
use cheliped_store::StoreError;

use super::{Eraser, Scope};

impl Eraser {
    /// The jobs themselves stay, since they are part of the schedule and not of a conversation.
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
