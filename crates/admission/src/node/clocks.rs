//! The store's time between two reads of it.

use std::time::Duration;

use cheliped_store::Reading;
use cheliped_types::Timestamp;
use tokio::time::Instant;

/// What the clocks read when a snapshot was taken.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    store: Reading,
    node: Reading,
    /// True if the store's time lay between the node's before and after the read.
    agree: bool,
}

impl Clocks {
    /// The store has said `store`, between the node's readings `before` and `after`.
    pub(super) fn new(before: Reading, store: Timestamp, after: Timestamp) -> Self {
        let agree = (before.time()..=after).contains(&store);
        Self { store: Reading::new(store), node: before, agree }
    }

    /// False once the node's clock, which reads `now`, has jumped. The store's is then read again.
    pub(super) fn hold(self, now: Timestamp) -> bool {
        self.node.jump(now).is_none()
    }

    /// The store's time when the node's clock reads `now`. A reading lags by the time that it took to
    /// arrive, which would put one session's change before another's earlier one.
    pub(super) fn store_time(self, now: Timestamp) -> Timestamp {
        let expected = self.store.expected();
        if self.agree { expected.max(now) } else { expected }
    }
}

/// The instant at which the store's clock, which reads `now`, will read `time`.
pub(super) fn instant_of(time: Timestamp, now: Timestamp) -> Instant {
    const FAR: Duration = Duration::from_hours(24 * 365 * 10);
    Instant::now() + time.since(now).min(FAR)
}
