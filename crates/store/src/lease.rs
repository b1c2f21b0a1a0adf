//! The loop that keeps a lease alive. Each layer stores its leases in a form of its own.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use crate::stopwatch::frozen_past;

/// How long a holder that wakes from a freeze has to find out whether it still is one.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// How long the holder of a lease may rely on it, by this process's steady clock.
#[derive(Debug, Clone, Copy)]
pub struct LeaseTerm {
    renew_at: Instant,
    stop_at: Instant,
}

impl LeaseTerm {
    /// A term that is renewed at `renew_at`. Its holder must stop at `stop_at` unless that succeeds.
    ///
    /// Count both from when the lease was asked for, since the answer may have been delayed.
    pub fn new(renew_at: Instant, stop_at: Instant) -> Self {
        Self { renew_at, stop_at }
    }
}

/// What one try at renewing a lease came to.
#[derive(Debug)]
#[non_exhaustive]
pub enum Renewal<E> {
    /// The lease holds for a new term.
    Extended(LeaseTerm),
    /// The store did not answer. The old term stands, and the next try follows after this long.
    RetryAfter(Duration),
    /// The lease is gone, for this reason.
    Lost(E),
}

/// Why [`hold_lease`] returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "a holder must know every way in which it can lose")]
pub enum LeaseEnd<E> {
    /// The term ran out before a renewal succeeded.
    Expired,
    /// A renewal reported [`Renewal::Lost`].
    Lost(E),
}

/// Calls `renew` whenever the lease is due, and returns once the holder must stop. Run the work
/// beside it in a biased `select!`, with this first.
///
/// A process that was frozen past its term asks once more before it stops, since nobody may have
/// taken over. Its work goes on meanwhile, so the work's writes must be fenced.
///
/// Cancel-safe, as far as `renew` is.
///
/// ```
/// use std::time::Duration;
/// use cheliped_store::{LeaseEnd, LeaseTerm, Renewal, hold_lease};
/// use tokio::time::Instant;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let start = Instant::now();
/// let term = LeaseTerm::new(start + Duration::from_secs(5), start + Duration::from_secs(15));
/// let store_is_down = || async { Renewal::<()>::RetryAfter(Duration::from_secs(1)) };
/// assert_eq!(hold_lease(term, store_is_down).await, LeaseEnd::Expired);
/// assert_eq!(start.elapsed(), Duration::from_secs(15));
/// # }
/// ```
pub async fn hold_lease<E, F>(mut term: LeaseTerm, mut renew: impl FnMut() -> F) -> LeaseEnd<E>
where
    F: Future<Output = Renewal<E>>,
{
    let mut last_chance = Some(LAST_CHANCE);
    let mut due = term.renew_at.min(term.stop_at).max(Instant::now());
    loop {
        sleep_until(due).await;
        if let Some(chance) = last_chance.take_if(|_| frozen_past(due).is_some()) {
            term.stop_at = term.stop_at.max(Instant::now() + chance);
        }
        if term.stop_at <= Instant::now() {
            return LeaseEnd::Expired;
        }
        match timeout_at(term.stop_at, renew()).await {
            Ok(Renewal::Extended(next)) => (term, last_chance) = (next, Some(LAST_CHANCE)),
            Ok(Renewal::RetryAfter(pause)) => term.renew_at = Instant::now() + pause,
            Ok(Renewal::Lost(reason)) => return LeaseEnd::Lost(reason),
            Err(_) => term.renew_at = term.stop_at,
        }
        due = term.renew_at.max(Instant::now()).min(term.stop_at);
    }
}
