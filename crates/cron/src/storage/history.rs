//! Each job's history is a ring of records that expire.

use std::time::Duration;

use cheliped_store::{RecordWrite, StoreError, Table};

use super::format::StoredHistoryEntry;
use super::mirror::Mirror;
use super::{HistoryEntry, JobStore, encode};

/// The namespace. Keys start with the job's id and a slash.
pub(crate) const RUNS: &str = "cron-runs";
const MAX_PER_JOB: u64 = 2000;
const KEPT: Duration = Duration::from_hours(7 * 24);

impl JobStore {
    /// Deletes the entries that `is_erased` picks, from the histories of all jobs.
    pub(crate) async fn erase_history(
        &self,
        is_erased: impl Fn(&HistoryEntry) -> bool,
    ) -> Result<(), StoreError> {
        let is_picked = |stored: &StoredHistoryEntry| is_erased(&stored.clone().load());
        let history = Table::<StoredHistoryEntry>::new(self.records.clone(), RUNS).expiring(KEPT);
        for (key, _) in history.find(&is_picked).await? {
            // The ring may have come round to that key meanwhile.
            history.update(&key, |stored| _ = stored.take_if(|entry| is_picked(entry))).await?;
        }
        Ok(())
    }

    pub(super) async fn log(&self, logged: HistoryEntry) -> Result<RecordWrite, StoreError> {
        let key = format!("{}/{:04}", logged.entry.job_id, logged.number % MAX_PER_JOB);
        let json = encode(&StoredHistoryEntry::store(logged))?;
        let mut write = self.overwrite(RUNS, &key, Some(json)).await?;
        write.ttl = Some(KEPT);
        Ok(write)
    }
}
