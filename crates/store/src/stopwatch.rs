//! Time limits that a frozen process does not use up.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use tokio::time::{Instant, sleep_until};

/// A timer that fires later than this has been held up by a freeze.
const LATE: Duration = Duration::from_millis(250);
const STEPS: u32 = 10;

/// For how long the process was frozen past `due`, if it was. Call this when a timer fires.
pub(crate) fn frozen_past(due: Instant) -> Option<Duration> {
    Some(due.elapsed()).filter(|&late| late > LATE)
}

/// Measures steady time, less the freezes that fall into a call of [`reach`](Self::reach).
///
/// ```
/// use std::time::Duration;
/// use cheliped_store::Stopwatch;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let (mut watch, start) = (Stopwatch::start(), tokio::time::Instant::now());
/// let freeze = tokio::time::advance(Duration::from_hours(1));
/// tokio::join!(biased; watch.reach(Duration::from_secs(100)), freeze);
/// assert_eq!(start.elapsed(), Duration::from_hours(1) + Duration::from_secs(90));
/// # }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Stopwatch {
    since: Instant,
}

impl Stopwatch {
    /// A watch at zero.
    pub fn start() -> Self {
        Self { since: Instant::now() }
    }

    /// The time on the watch.
    pub fn elapsed(self) -> Duration {
        self.since.elapsed()
    }

    /// Waits until the watch shows `limit`. A freeze costs at most a tenth of that. Cancel-safe.
    pub async fn reach(&mut self, limit: Duration) {
        let step = (limit / STEPS).clamp(LATE, Duration::from_mins(1));
        while let Some(left) = limit.checked_sub(self.elapsed()).filter(|left| !left.is_zero()) {
            let due = Instant::now() + left.min(step);
            sleep_until(due).await;
            self.since += frozen_past(due).unwrap_or_default();
        }
    }

    /// The result of `work`, unless the watch shows `limit` first.
    pub async fn within<T>(&mut self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (work, limit) = (pin!(work), pin!(self.reach(limit)));
        match select(work, limit).await {
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => None,
        }
    }
}
