//! Which keys and models have been failing. Cooldowns are advice: without their store, turns go on.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Clock, MemoryRecords, Records, SystemClock, Table};
use cheliped_types::{Backoff, FailureKind, ModelRef, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::ModelError;
use crate::retry::is_transient;

/// How long a provider's record is used before it is read again.
const FRESH: Duration = Duration::from_secs(10);
/// A failure is forgotten this long after its cooldown, and no cooldown is longer.
const MEMORY: Duration = Duration::from_hours(1);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(30), Duration::from_mins(5));
/// For a key whose account needs a person's attention.
const ACCOUNT_COOLDOWN: Duration = Duration::from_mins(10);
const MAX_ENTRIES: usize = 256;

/// By `<key number>` for a whole key, and by `<key number>/<model>` for one model on it.
type Record = BTreeMap<String, Cooldown>;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cooldown {
    cause: FailureKind,
    failures: u32,
    until: Timestamp,
}

pub(crate) struct Cooldowns {
    table: Table<Record>,
    clock: Arc<dyn Clock>,
    /// By provider, with the time of reading.
    known: Mutex<HashMap<String, (Timestamp, Arc<Record>)>>,
}

/// The cooldowns of one model's keys, at one moment.
pub(crate) struct KeyStates {
    record: Arc<Record>,
    model: String,
    now: Timestamp,
}

impl KeyStates {
    fn names(&self, key: usize) -> [String; 2] {
        [key.to_string(), format!("{key}/{}", self.model)]
    }

    /// Why the key should rest, and for how much longer.
    pub(crate) fn cooling(&self, key: usize) -> Option<(FailureKind, Duration)> {
        let cooldowns = self.names(key).into_iter().filter_map(|name| self.record.get(&name));
        cooldowns
            .filter(|it| it.until > self.now)
            .map(|it| (it.cause, it.until.since(self.now)))
            .next()
    }
}

impl Default for Cooldowns {
    fn default() -> Self {
        Self::new(Arc::new(MemoryRecords::default()), Arc::new(SystemClock))
    }
}

impl Cooldowns {
    pub(crate) fn new(records: Arc<dyn Records>, clock: Arc<dyn Clock>) -> Self {
        Self {
            table: Table::new(records, "cooldowns").expiring(2 * MEMORY),
            clock,
            known: Mutex::default(),
        }
    }

    pub(crate) async fn key_states(&self, model: &ModelRef) -> KeyStates {
        let now = self.clock.now();
        let known = self.known.lock().get(&model.provider).cloned();
        let record = match known {
            Some((read_at, record)) if (read_at..read_at + FRESH).contains(&now) => record,
            stale => {
                let read = self
                    .table
                    .get(&model.provider)
                    .await
                    .map(|record| Arc::new(record.unwrap_or_default()));
                self.remember(
                    model,
                    read.ok().or(stale.map(|(_, record)| record)).unwrap_or_default(),
                )
            }
        };
        KeyStates { record, model: model.model.clone(), now }
    }

    pub(crate) async fn cool(&self, model: &ModelRef, key: usize, error: &ModelError) {
        let (name, fixed) = match error.kind {
            FailureKind::Billing | FailureKind::AuthPermanent => {
                (key.to_string(), Some(ACCOUNT_COOLDOWN))
            }
            FailureKind::Auth => (key.to_string(), None),
            kind if is_transient(kind) && kind != FailureKind::EmptyResponse => {
                (format!("{key}/{}", model.model), None)
            }
            _ => return,
        };
        let now = self.clock.now();
        self.change(model, |record| {
            record.retain(|_, old| old.until + MEMORY > now);
            let old = record.remove(&name);
            // Runs that fail together are one failure.
            let failures = old.map_or(1, |old| old.failures + u32::from(old.until <= now));
            let pause = fixed.unwrap_or(BACKOFF.delay(failures.saturating_sub(1)));
            let until = now + pause.max(error.retry_after.unwrap_or_default()).min(MEMORY);
            if record.len() < MAX_ENTRIES {
                record.insert(name.clone(), Cooldown { cause: error.kind, failures, until });
            }
        })
        .await;
    }

    pub(crate) async fn recover(&self, model: &ModelRef, key: usize, key_states: &KeyStates) {
        let names = key_states.names(key);
        if names.iter().any(|name| key_states.record.contains_key(name)) {
            self.change(model, |record| record.retain(|name, _| !names.contains(name))).await;
        }
    }

    async fn change(&self, model: &ModelRef, change: impl Fn(&mut Record)) {
        let update = self.table.update(&model.provider, |stored| {
            let record = stored.get_or_insert_default();
            change(record);
            record.clone()
        });
        match update.await {
            Ok(record) => drop(self.remember(model, Arc::new(record))),
            Err(error) => tracing::warn!(%model, %error, "cannot store a cooldown"),
        }
    }

    fn remember(&self, model: &ModelRef, record: Arc<Record>) -> Arc<Record> {
        self.known.lock().insert(model.provider.clone(), (self.clock.now(), record.clone()));
        record
    }
}
