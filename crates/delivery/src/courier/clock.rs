//! Keeping deliveries from stalling or expiring when the clock jumps or the process freezes.

use std::time::Duration;

use cheliped_store::{Jump, Reading, StoreError, Versioned, WriteError};
use cheliped_types::Timestamp;
use tokio::time::Instant;

use super::Inner;
use crate::DeliveryState;

/// For how long a courier must have run undisturbed before it fails a delivery for its age.
const CHANCE: Duration = Duration::from_hours(1);
/// The courier looks far more often, unless it is frozen.
const FREEZE: Duration = Duration::from_mins(1);

/// What the courier has seen of the time.
pub(super) struct Watch {
    reading: Reading,
    looked_at: Instant,
    calm_since: Instant,
    /// The outbox may hold due times from before the clock went back, as it may at the start.
    is_suspect: bool,
}

impl Watch {
    pub(super) fn new(now: Timestamp) -> Self {
        let start = Instant::now();
        Self { reading: Reading::new(now), looked_at: start, calm_since: start, is_suspect: true }
    }

    fn look(&mut self, now: Timestamp) -> &mut Self {
        let jump = self.reading.jump(now);
        if jump.is_some() || self.looked_at.elapsed() > FREEZE {
            self.calm_since = Instant::now();
        }
        self.is_suspect |= jump == Some(Jump::Back);
        (self.reading, self.looked_at) = (Reading::new(now), Instant::now());
        self
    }
}

impl Inner {
    pub(super) fn has_had_its_chance(&self) -> bool {
        self.watch.lock().look(self.clock.now()).calm_since.elapsed() > CHANCE
    }

    /// Brings forward what a clock that has gone back would put off.
    pub(super) async fn follow_clock(&self) {
        let is_suspect = std::mem::take(&mut self.watch.lock().look(self.clock.now()).is_suspect);
        if is_suspect && let Err(error) = self.mend_due_times().await {
            tracing::warn!(%error, "cannot look for deliveries that the clock has put off");
            self.suspect_due_times();
        }
    }

    pub(super) fn suspect_due_times(&self) {
        self.watch.lock().is_suspect = true;
    }

    async fn mend_due_times(&self) -> Result<(), StoreError> {
        for state in [DeliveryState::Sending, DeliveryState::Pending] {
            for Versioned { version, mut value } in
                self.outbox.list_deliveries(state, usize::MAX).await?
            {
                // Its sender would lose the right to store how the call went.
                if self.sending.lock().contains(&value.key) || !value.follow_clock(self.clock.now())
                {
                    continue;
                }
                let updated = self.outbox.update_delivery(version, Versioned::fresh(value)).await;
                if let Err(WriteError::Store(error)) = updated {
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
