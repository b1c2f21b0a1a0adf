use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The node's limits on concurrent runs.
///
/// A lane serves its waiters in order, and a session waits with one run at a time, so a session
/// with a long queue cannot crowd out the others.
pub(crate) struct Lanes {
    limits: BTreeMap<String, usize>,
    in_use: Places,
}

/// By lane and limit. Nodes that follow one another in a process share them.
type Places = Arc<Mutex<HashMap<(String, usize), Weak<Semaphore>>>>;

/// One place in a lane.
pub(super) struct Place {
    pub(super) lane: String,
    _permit: OwnedSemaphorePermit,
}

impl Lanes {
    pub(crate) fn new(limits: BTreeMap<String, usize>) -> Self {
        Self { limits, in_use: Places::default() }
    }

    /// Lanes that share their places with these, wherever their limits are the same.
    pub(super) fn with_limits(&self, limits: BTreeMap<String, usize>) -> Self {
        Self { limits, in_use: self.in_use.clone() }
    }

    fn semaphore(&self, lane: &str) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock();
        let limit =
            self.limits.get(lane).map_or(1, |&limit| limit.clamp(1, Semaphore::MAX_PERMITS));
        let key = (lane.to_owned(), limit);
        in_use.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Callers choose the names, so unused lanes must not pile up.
            in_use.retain(|_, semaphore| semaphore.strong_count() > 0);
            let semaphore = Arc::new(Semaphore::new(limit));
            in_use.insert(key, Arc::downgrade(&semaphore));
            semaphore
        })
    }

    /// A place, if one is free and nobody waits for it.
    pub(super) fn try_enter(&self, lane: &str) -> Option<Place> {
        let permit = self.semaphore(lane).try_acquire_owned().ok()?;
        Some(Place { lane: lane.into(), _permit: permit })
    }

    pub(super) async fn enter(&self, lane: &str) -> Option<Place> {
        let permit = self.semaphore(lane).acquire_owned().await.ok()?;
        Some(Place { lane: lane.into(), _permit: permit })
    }
}
