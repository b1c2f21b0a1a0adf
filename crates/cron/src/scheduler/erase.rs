//! Taking the results of runs out of the history.

use cheliped_store::StoreError;
use cheliped_types::Timestamp;

use super::Scheduler;
use crate::storage::HistoryEntry;

/// One run in the history of a job, as [`Scheduler::erase_history`] shows it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct LoggedRun<'a> {
    /// The agent that the job named.
    pub agent_id: Option<&'a str>,
    /// The key of the session that the job worked for, as the job named it.
    pub home: Option<&'a str>,
    /// The key of the session in which the run took place.
    pub session: Option<&'a str>,
    /// When the run started.
    pub started_at: Timestamp,
}

impl Scheduler {
    /// Deletes the runs that `is_erased` picks from the histories of all jobs, removed ones included.
    pub async fn erase_history(
        &self,
        is_erased: impl Fn(LoggedRun<'_>) -> bool,
    ) -> Result<(), StoreError> {
        let is_picked = |logged: &HistoryEntry| {
            is_erased(LoggedRun {
                agent_id: logged.agent_id.as_deref(),
                home: logged.home.as_deref(),
                session: logged.entry.run.session_key.as_deref(),
                started_at: logged.entry.run.run_at_ms.unwrap_or(logged.entry.ts),
            })
        };
        self.engine.store.erase_history(is_picked).await
    }
}
