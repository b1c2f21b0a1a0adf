//! Jobs that come from another scheduler.

use std::sync::Arc;

use cheliped_store::{MAX_CONFLICTS, RecordWrite, Records, StoreError};
use cheliped_types::Timestamp;

use crate::define::{self, EditContext};
use crate::scheduler::MAX_NOTES_BYTES;
use crate::storage::{Change, JobEntry, JobStore, SCRATCH, encode_notes};
use crate::{Authority, CronAddParams, CronError, CronScratch, CronScratchState, schedule};

/// A valid job that keeps its id from another scheduler, and can be stored without running one.
///
/// ```
/// use std::sync::Arc;
/// use cheliped_cron::{AdoptedJob, CronAddParams, CronExpression, CronSystemEvent};
/// use cheliped_store::{Clock, MemoryRecords, SystemClock};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), cheliped_cron::CronError> {
/// let params = CronAddParams::new("plants", CronExpression::new("@daily"), CronSystemEvent::new("Water"));
/// let job = AdoptedJob::new("old-id-7", params, None, SystemClock.now())?;
/// job.store(Arc::new(MemoryRecords::default())).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct AdoptedJob {
    stored: JobEntry,
    notes: Option<CronScratch>,
}

impl AdoptedJob {
    /// Checks and defines the job `id`, which is first due at its next slot after `now`. `notes`
    /// become the notes that the job keeps between runs. No runner vets the job.
    ///
    /// # Errors
    ///
    /// [`CronError::Invalid`] if `id` is empty or has a slash or a control character, if `notes` are
    /// over 256 KiB, or if `params` define no valid job.
    pub fn new(
        id: &str,
        params: CronAddParams,
        notes: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, CronError> {
        if id.is_empty() || id.contains(|c: char| matches!(c, '/' | '\\') || c.is_control()) {
            return Err(CronError::invalid("a job's id must be printable, and have no slash"));
        }
        if notes.is_some_and(|notes| notes.len() > MAX_NOTES_BYTES) {
            return Err(CronError::invalid(format!("its notes have over {MAX_NOTES_BYTES} bytes")));
        }
        let context = EditContext { now, zone: schedule::host_zone() };
        let stored = define::create(id.into(), params, Authority::default(), &context)?;
        Ok(Self { stored, notes: notes.map(|notes| CronScratch::new(notes, 1_u64, now)) })
    }

    /// Adds the job to `records`, or does nothing if its id is taken. Running schedulers notice
    /// within a minute.
    ///
    /// # Errors
    ///
    /// If the store fails. Calling again is safe.
    pub async fn store(&self, records: Arc<dyn Records>) -> Result<(), StoreError> {
        let store = JobStore::new(records);
        let id = &self.stored.job.id;
        let notes = (self.notes.clone())
            .map(|notes| encode_notes(CronScratchState::new(notes, 1_u64, MAX_NOTES_BYTES)))
            .transpose()?;
        for _ in 0..MAX_CONFLICTS {
            let scratch =
                notes.clone().map(|notes| RecordWrite::new(SCRATCH, id, None, Some(notes)));
            let change = Change { scratch, ..self.stored.clone().into() };
            if store.load(id).await?.is_some() || store.commit(id, None, change).await? {
                return Ok(());
            }
        }
        Err(StoreError::Contended)
    }
}
