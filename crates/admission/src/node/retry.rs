use std::time::Duration;

use cheliped_store::StoreError;
use cheliped_types::Backoff;
use tokio::time::{Instant, sleep};

use crate::LedgerConfig;

/// Waits out a failing store, with growing pauses, for as long as a lease lasts.
pub(crate) struct StoreRetry {
    backoff: Backoff,
    retries: u32,
    give_up_at: Instant,
}

impl StoreRetry {
    pub(crate) fn new(config: &LedgerConfig) -> Self {
        Self {
            backoff: Backoff::new(Duration::from_millis(25), config.grace()),
            retries: 0,
            give_up_at: Instant::now() + config.lease,
        }
    }

    /// Returns when it is time to try again, or with `error` if that would not help.
    pub(crate) async fn wait_out(&mut self, error: StoreError) -> Result<(), StoreError> {
        let pause = self.backoff.delay(self.retries);
        if matches!(error, StoreError::Damaged(_)) || Instant::now() + pause >= self.give_up_at {
            return Err(error);
        }
        tracing::warn!(%error, "trying the store again in {pause:?}");
        sleep(pause).await;
        self.retries += 1;
        Ok(())
    }
}
