//! Finding the jobs that a clock which went back has put off.

use std::sync::Arc;

use cheliped_store::{StoreError, setback};
use tokio::time::sleep;

use super::{Engine, POLL};
use crate::setback::follow_clock;
use crate::storage::{JOBS, JobEntry, decode};

impl Engine {
    /// Brings their due times forward, and tries again for as long as the store fails.
    pub(super) async fn follow_clock(self: Arc<Self>) {
        let mend = async {
            while let Err(error) = self.mend_due_times().await {
                tracing::warn!(%error, "cannot look for cron jobs that the clock has put off");
                sleep(POLL).await;
            }
        };
        self.activity.closing.run_until_cancelled(mend).await;
    }

    async fn mend_due_times(&self) -> Result<(), StoreError> {
        if self.store.changed_at().await?.and_then(|at| setback(at, self.clock.now())).is_none() {
            return Ok(());
        }
        let mend =
            |mut stored: JobEntry| follow_clock(&mut stored, self.clock.now()).then_some(stored);
        let mut ids = Vec::new();
        let find = |id: &str, json: &[u8]| {
            ids.extend(decode(id, json).ok().and_then(mend).map(|it| it.job.id))
        };
        self.store.scan(JOBS, "", find).await?;
        for id in ids {
            self.store.update(&id, |stored| (stored.and_then(mend).map(Into::into), ())).await?;
            self.wake_all();
        }
        Ok(())
    }
}
