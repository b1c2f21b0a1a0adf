//! Which failures are waited out, and for how long.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::digest::digest;
use cheliped_store::{MemoryRecords, Records, Table};
use cheliped_types::{FailureKind, Task};
use parking_lot::Mutex;

use crate::{Model, ModelError, RetryConfig, Turn};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const MEMORY: Duration = Duration::from_hours(30 * 24);
const MAX_KNOWN: usize = 1024;

/// The servers that have answered before. This is advice: without its store, turns go on.
pub(crate) struct Proven {
    table: Table<bool>,
    known: Mutex<HashSet<String>>,
}

impl Default for Proven {
    fn default() -> Self {
        Self::new(Arc::new(MemoryRecords::default()))
    }
}

impl Proven {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        let table = Table::new(records, "proven-providers").expiring(MEMORY);
        Self { table, known: Mutex::default() }
    }

    pub(crate) async fn add(&self, provider: &str, key: &dyn Model) {
        let name = digest(&[provider, key.address()], 16);
        let is_new = {
            let mut known = self.known.lock();
            if known.len() >= MAX_KNOWN {
                known.clear();
            }
            known.insert(name.clone())
        };
        if is_new && let Err(error) = self.table.update(&name, |it| *it = Some(true)).await {
            tracing::warn!(provider, %error, "cannot store that a provider has answered");
        }
    }

    /// Whether `error` is one that passes by itself, rather than a sign of a wrong setting.
    pub(crate) async fn is_outage(
        &self,
        provider: &str,
        key: &dyn Model,
        error: &ModelError,
    ) -> bool {
        match error.kind {
            // Only the right server says that it is busy.
            FailureKind::Overloaded | FailureKind::RateLimit => true,
            FailureKind::Unreachable | FailureKind::ServerError | FailureKind::Timeout => {
                let name = digest(&[provider, key.address()], 16);
                let is_known = self.known.lock().contains(&name);
                is_known || self.table.get(&name).await.is_ok_and(|stored| stored.is_some())
            }
            _ => false,
        }
    }
}

/// How long a turn has waited for its models, and how long it may.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) waited: Duration,
    most: Duration,
}

impl Patience {
    /// `None` if `turn` cannot be postponed.
    pub(crate) fn of(turn: &Turn, config: RetryConfig) -> Option<Self> {
        let most = Duration::from_secs(config.outage_seconds.into());
        let most = turn.timeout_ms.map_or(most, |timeout| most.min(Duration::from_millis(timeout)));
        let can_wait = turn.spec.task == Task::Reply && !most.is_zero();
        turn.waited.filter(|_| can_wait).map(|waited| Self { waited, most })
    }

    /// The pause before the next attempt, which the provider has `asked` to be at least so long.
    pub(crate) fn pause(self, asked: Duration) -> Option<Duration> {
        let pause = (self.waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(asked);
        (self.waited.saturating_add(pause) <= self.most).then_some(pause)
    }
}
