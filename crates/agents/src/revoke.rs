//! Ending the work of somebody who is no longer let in.

use std::sync::Arc;

use cheliped_admission::{AbortReason, Draft, Run, RunQuery};
use cheliped_delivery::Account;
use cheliped_types::{Person, Principal};

use crate::access::Access;
use crate::error::Error;
use crate::sessions::Sessions;
use crate::tasks::Tasks;

const MAX_OPEN_RUNS: usize = 100_000;

/// Stops what a person has asked for, once their access has been taken away.
#[derive(Debug)]
pub struct Revoker {
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) access: Arc<Access>,
    pub(crate) tasks: Arc<Tasks>,
    #[cfg(feature = "cron")]
    pub(crate) scheduler: cheliped_cron::Scheduler,
}

impl Revoker {
    /// Stops the runs and switches off the jobs that `sender` has asked for in their direct chat
    /// with `account`, unless the configuration still lets them in.
    pub async fn stop_work_of(&self, account: &Account, sender: &str) -> Result<(), Error> {
        let revoked = Person::new(&account.info().id, account.id(), sender);
        if self.access.has_access(account, &revoked).await? {
            return Ok(());
        }
        let is_theirs = |principal: &Option<Principal>| {
            principal.as_ref().and_then(Principal::person) == Some(&revoked)
        };
        #[cfg(feature = "cron")]
        for (job, _) in
            self.scheduler.filter(|job, by| job.enabled && is_theirs(&by.principal)).await?
        {
            use cheliped_cron::{CronError, CronPatch, CronUpdateParams};
            let update = CronUpdateParams::new(job.id, CronPatch::new().enabled(false));
            match self.scheduler.update(update).await {
                Ok(_) | Err(CronError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }

        let is_meant = |run: &Run| is_theirs(&run.request.requester.principal);
        let open = self.sessions.store.list_runs(RunQuery::open(MAX_OPEN_RUNS)).await?;
        for run in open.iter().filter(|run| is_meant(run)) {
            if run.request.parent.is_some() {
                self.tasks.abort(&run.session).await?;
            } else {
                let abort =
                    |draft: &mut Draft| Ok::<_, Error>(draft.abort(AbortReason::Rpc, is_meant));
                self.sessions.ledger.transact(&run.session, abort).await?;
            }
        }
        Ok(())
    }
}
