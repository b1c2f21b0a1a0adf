use std::fmt::Debug;
use std::time::{SystemTime, UNIX_EPOCH};

use cheliped_types::Timestamp;

/// The time of day. Waiting is left to tokio's timers, which tests can pause.
pub trait Clock: Debug + Send + Sync + 'static {
    /// The time now. It may jump, in either direction.
    fn now(&self) -> Timestamp;
}

/// The operating system's clock.
#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::exhaustive_structs, reason = "it has no state")]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::default() + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}
