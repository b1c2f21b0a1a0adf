//! When a job last changed. With it, a scheduler that starts can tell whether the clock has gone
//! back, without reading every job.

use std::time::Duration;

use cheliped_store::StoreError;
use cheliped_types::Timestamp;

use super::{JobStore, encode};

const MARKS: &str = "cron-marks";
const CHANGED_AT: &str = "changedAt";
/// A jump that is shorter may go unnoticed, and delays a job by no more than that.
const PRECISION: Duration = Duration::from_secs(30);

impl JobStore {
    pub(crate) async fn changed_at(&self) -> Result<Option<Timestamp>, StoreError> {
        let record = self.records.record(MARKS, CHANGED_AT).await?;
        Ok(record.and_then(|record| serde_json::from_slice(&record.value).ok()))
    }

    pub(super) async fn mark_change(&self, at: Timestamp) -> Result<(), StoreError> {
        let is_near = |marked: Timestamp| marked.since(at).max(at.since(marked)) < PRECISION;
        if self.marked.lock().is_some_and(is_near) {
            return Ok(());
        }
        let write = self.overwrite(MARKS, CHANGED_AT, Some(encode(&at)?)).await?;
        self.try_write(vec![write]).await?;
        *self.marked.lock() = Some(at);
        Ok(())
    }
}
