use std::time::Duration;

use cheliped_store::StoreError;
use tokio::time::{Instant, sleep};

use crate::LedgerConfig;

/// Waits out a failing store, with growing pauses, for as long as a lease lasts.
pub(crate) struct Patience {
    pause: Duration,
    longest_pause: Duration,
    give_up_at: Instant,
}

impl Patience {
    pub(crate) fn new(config: &LedgerConfig) -> Self {
        Self {
            pause: Duration::from_millis(25),
            longest_pause: config.grace(),
            give_up_at: Instant::now() + config.lease,
        }
    }

    /// Returns when it is time to try again, or with `error` if that would not help.
    pub(crate) async fn wait_out(&mut self, error: StoreError) -> Result<(), StoreError> {
        if matches!(error, StoreError::Damaged(_)) || Instant::now() + self.pause >= self.give_up_at
        {
            return Err(error);
        }
        tracing::warn!(%error, "trying the store again in {:?}", self.pause);
        sleep(self.pause).await;
        self.pause = (2 * self.pause).min(self.longest_pause);
        Ok(())
    }
}
