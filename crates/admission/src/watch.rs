use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::node::Slot;

/// Says when to read a session or its runs again. Made by [`Ledger::watch`](crate::Ledger::watch).
pub struct Watch {
    slot: Arc<Slot>,
    changes: watch::Receiver<()>,
    poll_at: Instant,
}

impl Watch {
    pub(crate) fn new(slot: Arc<Slot>) -> Self {
        let poll_at = Instant::now() + slot.node.config().poll;
        Self { changes: slot.changed.subscribe(), poll_at, slot }
    }

    /// Returns once the session may have changed since the last return, on any node. That is after
    /// one [poll](crate::LedgerConfig::poll) at the latest, since the bus can lose word of a change.
    /// Cancel-safe.
    pub async fn changed(&mut self) {
        let _ = timeout_at(self.poll_at, self.changes.changed()).await;
        self.poll_at = Instant::now() + self.slot.node.config().poll;
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
