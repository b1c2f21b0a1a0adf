use std::time::Duration;

/// Exponential backoff: pauses that double with each failure, up to a bound. A backoff keeps no
/// count of failures, so the caller can store one that survives a restart.
///
/// ```
/// use std::time::Duration;
/// use cheliped_types::Backoff;
///
/// const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
/// assert_eq!([0, 1, 2, 3, u32::MAX].map(|retry| RETRY.delay(retry).as_secs()), [1, 2, 4, 5, 5]);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts at `first`, and never exceeds `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The pause before the next try, when `retries` earlier pauses have been taken.
    pub fn delay(self, retries: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(retries)).min(self.longest)
    }
}
