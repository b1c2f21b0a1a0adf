//! Jobs that come from another scheduler.

use std::sync::Arc;

use cheliped_protocol::wire::{CronAddParams, CronScratch, CronScratchState};
use cheliped_store::{MAX_CONFLICTS, RecordWrite, Records, StoreError};
use cheliped_types::Timestamp;

use crate::define::{self, Setting};
use crate::ledger::{Change, Ledger, SCRATCH, Stored, encode};
use crate::scheduler::MAX_NOTES_BYTES;
use crate::{Authority, CronError, schedule};

/// A valid job that keeps its id from another scheduler, and can be stored without running one.
#[derive(Debug, Clone)]
pub struct AdoptedJob {
    stored: Stored,
    notes: Option<CronScratch>,
}

impl AdoptedJob {
    /// The job `id`, which is first due at its next slot after `now`.
    pub fn new(
        id: &str,
        params: CronAddParams,
        notes: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, CronError> {
        if id.is_empty() || id.contains(|c: char| c == '/' || c.is_control()) {
            return Err(CronError::invalid("a job's id must be printable, and have no slash"));
        }
        if notes.is_some_and(|notes| notes.len() > MAX_NOTES_BYTES) {
            return Err(CronError::invalid(format!("its notes have over {MAX_NOTES_BYTES} bytes")));
        }
        let zone = schedule::host_zone();
        let setting = Setting { now, zone: zone.as_deref() };
        let stored = define::create(id.into(), params, Authority::default(), setting)?;
        Ok(Self { stored, notes: notes.map(|notes| CronScratch::new(notes, 1_u64, now)) })
    }

    /// Adds it to `records`, unless its id is taken. Running schedulers notice within a minute.
    pub async fn store(&self, records: Arc<dyn Records>) -> Result<(), StoreError> {
        let (ledger, id) = (Ledger::new(records), &self.stored.job.id);
        let notes = (self.notes.clone())
            .map(|notes| encode(&CronScratchState::new(notes, 1_u64, MAX_NOTES_BYTES)))
            .transpose()?;
        for _ in 0..MAX_CONFLICTS {
            let scratch =
                notes.clone().map(|notes| RecordWrite::new(SCRATCH, id, None, Some(notes)));
            let change = Change { scratch, ..self.stored.clone().into() };
            if ledger.load(id).await?.is_some() || ledger.commit(id, None, change).await? {
                return Ok(());
            }
        }
        Err(StoreError::Contended)
    }
}
