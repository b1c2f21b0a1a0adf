use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::{QueueOverrides, SessionConfig};
use cheliped_store::{Clock, SystemClock};
use cheliped_types::{Overflow, QueueMode, is_default, record};

/// The most that a session's queue cap can be.
pub const MAX_QUEUE_CAP: usize = 100;

/// A ledger's limits and timings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LedgerConfig {
    /// How many runs of each lane this node executes at once. Defaults to 8 for `main`, `subagent`
    /// and `cron`, and 4 for `heartbeat`. A lane that is not named gets one.
    pub lanes: BTreeMap<String, usize>,
    /// How many sessions may have work waiting on this node before new ones are refused. Defaults
    /// to 10,000.
    pub max_busy_sessions: usize,
    /// How many bytes the input of this node's open runs may take before more is refused. Defaults
    /// to 128 MiB.
    pub max_open_bytes: usize,
    /// How many times in a row a run is started without finishing a round of tool calls, before it is
    /// failed as crashed. Defaults to 3.
    pub max_attempts: u32,
    /// How long a lease lasts. A lease is renewed after a third of this time. Defaults to 60
    /// seconds.
    pub lease: Duration,
    /// How often the store is asked for what the bus may have missed. Defaults to 5 seconds.
    pub poll: Duration,
    /// How long an ended run, and with it its idempotency key, is kept. Defaults to 24 hours.
    pub retention: Duration,
    /// The session settings, which say when conversations expire.
    pub sessions: SessionConfig,
    /// The node's time of day, whose jumps it takes the store's clock to share. Defaults to the
    /// system's.
    pub clock: Arc<dyn Clock>,
}

impl Default for LedgerConfig {
    fn default() -> Self {
        Self {
            lanes: [
                ("main".into(), 8),
                ("subagent".into(), 8),
                ("cron".into(), 8),
                ("heartbeat".into(), 4),
            ]
            .into(),
            max_busy_sessions: 10_000,
            max_open_bytes: 128 << 20,
            max_attempts: 3,
            lease: Duration::from_secs(60),
            poll: Duration::from_secs(5),
            retention: Duration::from_hours(24),
            sessions: SessionConfig::default(),
            clock: Arc::new(SystemClock),
        }
    }
}

impl LedgerConfig {
    /// The time that an executor gets to stop. It is told this long before its lease runs out.
    pub(crate) fn grace(&self) -> Duration {
        self.lease / 12
    }
}

record! {
    /// The `messages.queue` section of the configuration.
    #[derive(Default)]
    pub struct QueueConfig {} optional {
        /// What becomes of input while its session is busy. Defaults to `steer`.
        mode: QueueMode,
        /// Overrides `mode` for single channels, by channel id.
        by_channel: BTreeMap<String, QueueMode>,
        /// How many milliseconds without new input a queued message waits for. Defaults to 500.
        debounce_ms: Option<u64>,
        /// Overrides `debounce_ms` for single channels, by channel id.
        debounce_ms_by_channel: BTreeMap<String, u64>,
        /// How many messages a session may have queued, from 1 to 100. Defaults to 100, or to 20
        /// where the oldest gives way.
        cap: Option<usize>,
        /// What gives way when the queue is full. By default the new input is refused.
        #[serde(rename = "drop")]
        overflow: Overflow,
    }

    /// How one input is queued.
    #[derive(Copy)]
    pub struct QueueSettings {
        /// What becomes of the input while its session is busy.
        mode: QueueMode,
        /// How many milliseconds without new input a queued message waits for.
        debounce_ms: u64,
        /// How many messages the session may have queued.
        cap: usize,
        /// What gives way when the queue is full.
        overflow: Overflow,
    }
}

impl QueueConfig {
    /// The settings for input that comes by `channel` to a session with its `own` overrides.
    pub fn settings(&self, channel: &str, own: QueueOverrides) -> QueueSettings {
        let debounce_ms = self.debounce_ms_by_channel.get(channel).copied().or(self.debounce_ms);
        let overflow = own.overflow.unwrap_or(self.overflow);
        // As many messages as a chat app forwards at once.
        let usual_cap = if overflow == Overflow::New { MAX_QUEUE_CAP } else { 20 };
        QueueSettings {
            mode: own.mode.or(self.by_channel.get(channel).copied()).unwrap_or(self.mode),
            debounce_ms: own.debounce_ms.or(debounce_ms).unwrap_or(500),
            cap: own.cap.or(self.cap).unwrap_or(usual_cap).clamp(1, MAX_QUEUE_CAP),
            overflow,
        }
    }
}
