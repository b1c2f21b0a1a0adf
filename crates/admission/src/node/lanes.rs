use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// The node's limits on concurrent runs.
///
/// A lane serves its waiters in order, and a session waits with one run at a time, so a session
/// with a long queue cannot crowd out the others.
#[derive(Default)]
pub(super) struct Lanes(Mutex<State>);

#[derive(Default)]
struct State {
    limits: BTreeMap<String, usize>,
    in_use: HashMap<String, Weak<Lane>>,
}

struct Lane {
    free: Semaphore,
    size: Mutex<Size>,
}

struct Size {
    limit: usize,
    /// How many permits are still held beyond a limit that has been lowered.
    excess: usize,
}

/// The right to execute one run in a lane, until it is dropped.
pub(super) struct LanePermit {
    pub(super) lane: String,
    of: Arc<Lane>,
}

impl State {
    fn limit(&self, lane: &str) -> usize {
        self.limits.get(lane).map_or(1, |&limit| limit.clamp(1, Semaphore::MAX_PERMITS))
    }
}

impl Lanes {
    /// Replaces the limits. Runs that hold a permit keep it, and count against the new limit.
    pub(super) fn set_limits(&self, limits: BTreeMap<String, usize>) {
        let mut state = self.0.lock();
        state.limits = limits;
        for (name, lane) in &state.in_use {
            if let Some(lane) = lane.upgrade() {
                lane.resize(state.limit(name));
            }
        }
    }

    fn lane(&self, name: &str) -> Arc<Lane> {
        let mut state = self.0.lock();
        state.in_use.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Callers choose the names, so unused lanes must not pile up.
            state.in_use.retain(|_, lane| lane.strong_count() > 0);
            let limit = state.limit(name);
            let size = Mutex::new(Size { limit, excess: 0 });
            let lane = Arc::new(Lane { free: Semaphore::new(limit), size });
            state.in_use.insert(name.to_owned(), Arc::downgrade(&lane));
            lane
        })
    }

    /// A permit, if one is free and nobody waits for it.
    pub(super) fn try_enter(&self, name: &str) -> Option<LanePermit> {
        let lane = self.lane(name);
        lane.free.try_acquire().ok()?.forget();
        Some(LanePermit { lane: name.into(), of: lane })
    }

    pub(super) async fn enter(&self, name: &str) -> Option<LanePermit> {
        let lane = self.lane(name);
        lane.free.acquire().await.ok()?.forget();
        Some(LanePermit { lane: name.into(), of: lane })
    }
}

impl Lane {
    fn resize(&self, limit: usize) {
        let mut size = self.size.lock();
        let issued = size.limit + size.excess;
        self.free.add_permits(limit.saturating_sub(issued));
        let surplus = issued.saturating_sub(limit);
        *size = Size { limit, excess: surplus - self.free.forget_permits(surplus) };
    }
}

impl Drop for LanePermit {
    fn drop(&mut self) {
        let mut size = self.of.size.lock();
        match size.excess.checked_sub(1) {
            Some(excess) => size.excess = excess,
            None => self.of.free.add_permits(1),
        }
    }
}
