//! The table of background commands.

use std::sync::Arc;

use cheliped_plugin::ToolError;
use cheliped_sessions::SessionKey;
use cheliped_types::Principal;
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};

use super::job::Job;

const MAX_BACKGROUND_PER_SESSION: usize = 16;
const MAX_ENDED: usize = 64;

/// The background commands of all sessions, running or ended, oldest first.
#[derive(Debug, Default)]
pub(crate) struct JobTable(Mutex<Vec<Arc<Job>>>);

impl JobTable {
    /// The background commands of `session` that `principal` may use. In a shared session, writing
    /// to someone else's command would give a guest that command's rights.
    pub(crate) fn of(&self, session: &SessionKey, principal: &Principal) -> Vec<Arc<Job>> {
        let is_visible =
            |job: &&Arc<Job>| job.session == *session && principal.controls(&job.principal);
        self.pruned().iter().filter(is_visible).cloned().collect()
    }

    pub(crate) fn forget(&self, job: &Arc<Job>) {
        self.pruned().retain(|other| !Arc::ptr_eq(job, other));
    }

    /// Kills and forgets the background commands of `session`, and waits until they are dead.
    pub(crate) async fn erase(&self, session: &SessionKey) {
        let jobs = Vec::from_iter(self.pruned().extract_if(.., |job| job.session == *session));
        join_all(jobs.iter().map(|job| job.kill())).await;
    }

    pub(super) fn remember(&self, job: Arc<Job>) -> Result<(), ToolError> {
        let mut jobs = self.pruned();
        let running =
            jobs.iter().filter(|other| other.session == job.session && other.ended_at().is_none());
        if running.count() >= MAX_BACKGROUND_PER_SESSION {
            let why = "the command was killed: this session has too many in the background";
            return Err(ToolError::new(why));
        }
        jobs.push(job);
        Ok(())
    }

    fn pruned(&self) -> MutexGuard<'_, Vec<Arc<Job>>> {
        let mut jobs = self.0.lock();
        let mut ends: Vec<_> = jobs.iter().filter_map(|job| job.ended_at()).collect();
        ends.sort_unstable();
        let evicted = ends.iter().nth_back(MAX_ENDED);
        jobs.retain(|job| {
            job.ended_at().is_none_or(|end| end.elapsed() < job.retention && Some(&end) > evicted)
        });
        jobs
    }
}
