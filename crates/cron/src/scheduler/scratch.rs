//! The notes that a job keeps between runs.

use cheliped_store::{MAX_CONFLICTS, RecordWrite, StoreError, Version};

use super::Scheduler;
use crate::storage::{Change, SCRATCH, decode_notes, encode_notes};
use crate::{
    CronError, CronScratch, CronScratchConflict, CronScratchGetParams, CronScratchSetParams,
    CronScratchSetResult, CronScratchState, CronScratchWritten,
};

pub(crate) const MAX_BYTES: usize = 256 * 1024;

impl Scheduler {
    /// A job's notes.
    pub async fn scratch(
        &self,
        params: CronScratchGetParams,
    ) -> Result<CronScratchState, CronError> {
        self.find(&params.id).await?;
        Ok(self.notes(&params.id).await?.0)
    }

    /// Replaces or removes a job's notes, unless the expected revision is stale.
    pub async fn set_scratch(
        &self,
        CronScratchSetParams { id, content, expected_revision, .. }: CronScratchSetParams,
    ) -> Result<CronScratchSetResult, CronError> {
        if content.as_ref().is_some_and(|content| content.len() > MAX_BYTES) {
            return Err(CronError::invalid(format!("the content is over {MAX_BYTES} bytes long")));
        }
        for _ in 0..MAX_CONFLICTS {
            let job = self.find(&id).await?;
            let (CronScratchState { current_revision, .. }, version) = self.notes(&id).await?;
            if expected_revision.is_some_and(|expected| expected != current_revision) {
                let conflict = CronScratchConflict::new("revision-conflict", current_revision);
                return Ok(CronScratchSetResult::Conflict(conflict));
            }
            let revision = current_revision + 1;
            let now = self.engine.clock.now();
            let notes = content.as_ref().map(|content| CronScratch::new(content, revision, now));
            let state = CronScratchState::new(notes, revision, MAX_BYTES);
            // Written with the job, so that notes cannot outlive it.
            let scratch =
                Some(RecordWrite::new(SCRATCH, &id, version, Some(encode_notes(state.clone())?)));
            let change = Change { scratch, ..job.value.clone().into() };
            if self.engine.store.commit(&id, Some(&job), change).await? {
                return Ok(CronScratchSetResult::Written(CronScratchWritten::new(state)));
            }
        }
        Err(StoreError::Contended.into())
    }

    async fn notes(&self, id: &str) -> Result<(CronScratchState, Option<Version>), StoreError> {
        Ok(match self.engine.store.records().record(SCRATCH, id).await? {
            Some(record) => (decode_notes(&record.value)?, Some(record.version)),
            None => (CronScratchState::new(None, 0u64, MAX_BYTES), None),
        })
    }
}
