use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cheliped_types::Timestamp;
use tokio::time::Instant;

/// Two clocks that differ by less are taken to agree.
const TOLERANCE: Duration = Duration::from_secs(1);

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

/// One reading of a [`Clock`], kept beside the steady clock so that a later jump shows.
///
/// ```
/// use std::time::Duration;
/// use cheliped_store::{Jump, Reading};
/// use cheliped_types::Timestamp;
///
/// let noon = Timestamp::from_millis(1_767_268_800_000);
/// let reading = Reading::new(noon);
/// assert_eq!(reading.jump(reading.expected()), None);
/// assert_eq!(reading.jump(noon - Duration::from_hours(1)), Some(Jump::Back));
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    time: Timestamp,
    at: Instant,
}

/// The direction in which a clock has jumped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "time has two directions")]
pub enum Jump {
    /// The clock is ahead, as after the machine has slept.
    Ahead,
    /// The clock has been set back.
    Back,
}

impl Reading {
    /// A clock reads `time` at this moment.
    pub fn new(time: Timestamp) -> Self {
        Self { time, at: Instant::now() }
    }

    /// What the clock read.
    pub fn time(self) -> Timestamp {
        self.time
    }

    /// What the clock reads now, unless it has jumped.
    pub fn expected(self) -> Timestamp {
        self.time + self.at.elapsed()
    }

    /// How the clock has jumped, if it reads `now` and that is over a second from what is expected.
    pub fn jump(self, now: Timestamp) -> Option<Jump> {
        let expected = self.expected();
        let back = setback(expected, now).map(|_| Jump::Back);
        back.or(setback(now, expected).map(|_| Jump::Ahead))
    }
}

/// The least by which a clock must have gone back, if it read `earlier` once and reads `now`.
/// `None` if that is a second or less.
pub fn setback(earlier: Timestamp, now: Timestamp) -> Option<Duration> {
    Some(earlier.since(now)).filter(|&by| by > TOLERANCE)
}
