use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use cheliped_store::Clock;
use cheliped_types::Timestamp;
use tokio::time::Instant;

/// A clock that follows tokio's, so that it jumps with the timers when those are paused. By default
/// it starts at 2026-01-01 12:00 UTC.
#[derive(Debug)]
pub struct TestClock {
    origin_ms: AtomicI64,
    started: Instant,
}

impl TestClock {
    /// A clock that reads `now`.
    pub fn at(now: Timestamp) -> Self {
        Self { origin_ms: now.as_millis().into(), started: Instant::now() }
    }

    /// Sets the time of day back, and leaves the timers as they are.
    pub fn set_back(&self, by: Duration) {
        self.origin_ms.fetch_sub((Timestamp::default() + by).as_millis(), Ordering::SeqCst);
    }

    /// Moves the time of day ahead, and leaves the timers as they are.
    pub fn advance(&self, by: Duration) {
        self.origin_ms.fetch_add((Timestamp::default() + by).as_millis(), Ordering::SeqCst);
    }
}

impl Default for TestClock {
    fn default() -> Self {
        Self::at(Timestamp::from_millis(1_767_268_800_000))
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.origin_ms.load(Ordering::SeqCst)) + self.started.elapsed()
    }
}
