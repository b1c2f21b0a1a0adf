//! What a node remembers of the sessions that have just gone idle, so that their next turn reads
//! nothing. It may be out of date: the commit that rests on it then conflicts.

use std::collections::HashMap;
use std::time::Duration;

use cheliped_sessions::SessionKey;
use tokio::time::Instant;

/// The bounds of one generation. There are two.
const MAX_SESSIONS: usize = 256;
const MAX_BYTES: usize = 8 << 20;
const MAX_AGE: Duration = Duration::from_secs(30);

/// Values in two generations, of which the older is dropped when the younger is full or old.
pub(super) struct Recent<T> {
    young: HashMap<SessionKey, (T, usize)>,
    old: HashMap<SessionKey, (T, usize)>,
    young_bytes: usize,
    young_since: Instant,
}

impl<T> Recent<T> {
    pub(super) fn new() -> Self {
        let (young, old) = Default::default();
        Self { young, old, young_bytes: 0, young_since: Instant::now() }
    }

    pub(super) fn put(&mut self, key: SessionKey, value: T, bytes: usize) {
        self.take(&key);
        self.young.insert(key, (value, bytes));
        self.young_bytes += bytes;
        self.age();
    }

    pub(super) fn take(&mut self, key: &SessionKey) -> Option<T> {
        let young = self.young.remove(key).inspect(|(_, bytes)| self.young_bytes -= bytes);
        young.or_else(|| self.old.remove(key)).map(|(value, _)| value)
    }

    pub(super) fn age(&mut self) {
        let is_full = self.young.len() >= MAX_SESSIONS || self.young_bytes >= MAX_BYTES;
        if is_full || self.young_since.elapsed() >= MAX_AGE {
            *self = Self { old: std::mem::take(&mut self.young), ..Self::new() };
        }
    }
}
