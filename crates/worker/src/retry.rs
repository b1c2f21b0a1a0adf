//! Whether to try the same model with the same key again, and when.

use std::time::Duration;

use cheliped_types::{Backoff, FailureKind};
use tokio::time::Instant;

use crate::{ModelError, RetryConfig};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// The longest pause for which a run keeps its place in a lane, if it has any alternative.
const BLIP: Duration = Duration::from_secs(2);
/// For how long anything but a rate limit is retried.
const WINDOW: Duration = Duration::from_secs(90);

/// Whether an error of this class may pass by itself.
pub(crate) fn is_transient(kind: FailureKind) -> bool {
    retries(kind) > 0
}

fn retries(kind: FailureKind) -> u32 {
    match kind {
        FailureKind::RateLimit => 9,
        FailureKind::Overloaded | FailureKind::ServerError | FailureKind::Timeout => 8,
        // More often a wrong setting than a passing fault, so the user should hear of it soon.
        FailureKind::Unreachable => 2,
        FailureKind::EmptyResponse => 1,
        _ => 0,
    }
}

/// How many retries a key gets, besides the limit for the kind of its error.
#[derive(Clone, Copy)]
pub(crate) enum RetryLimit {
    /// The key is only probed during its cooldown.
    None,
    /// Another key or model is at hand.
    BeforeFallback,
    /// The run can wait without its place in a lane, so only a blip is sat out here.
    BeforePostponing,
    /// There is no alternative.
    ByError,
}

/// The retries of one call with one key.
pub(crate) struct Retries {
    longest_wait: Duration,
    most_retries: u32,
    retries: u32,
    since: Instant,
    seed: u64,
}

impl Retries {
    pub(crate) fn new(config: RetryConfig, limit: RetryLimit, since: Instant, seed: u64) -> Self {
        let most_retries = match limit {
            RetryLimit::None => 0,
            RetryLimit::BeforeFallback => config.before_fallback,
            RetryLimit::BeforePostponing => 1,
            RetryLimit::ByError => u32::MAX,
        };
        let most = Duration::from_secs(config.max_wait_seconds.into());
        let longest_wait = match limit {
            RetryLimit::ByError => most,
            _ => most.min(BLIP),
        };
        Self { longest_wait, most_retries, retries: 0, since, seed }
    }

    /// How long to wait before the next try; `None` to give up.
    pub(crate) fn pause(&mut self, error: &ModelError, now: Instant) -> Option<Duration> {
        let asked = error.retry_after.unwrap_or_default();
        if self.retries >= retries(error.kind).min(self.most_retries) || asked > self.longest_wait {
            return None;
        }
        // From three quarters of the step to all of it, so that runs that failed together part.
        let jitter = 0.75 + f64::from(self.seed.rotate_left(8 * self.retries) as u8) / 1024.0;
        let pause = BACKOFF.delay(self.retries).mul_f64(jitter).max(asked);
        self.retries += 1;
        (error.kind == FailureKind::RateLimit || now + pause <= self.since + WINDOW)
            .then_some(pause)
    }
}
