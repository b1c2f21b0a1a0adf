use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::fair::FairQueue;

/// The node's limits on concurrent runs.
///
/// A session waits with one run at a time, so a session with a long queue cannot crowd out the
/// others. Nor can a tenant with many sessions, since a lane is a [`FairQueue`].
#[derive(Default)]
pub(super) struct Lanes(Mutex<State>);

#[derive(Default)]
struct State {
    limits: BTreeMap<String, usize>,
    in_use: HashMap<String, Weak<Lane>>,
}

struct Lane {
    name: String,
    places: Mutex<FairQueue<oneshot::Sender<LanePermit>>>,
}

/// The right to execute one run in a lane, until it is dropped.
pub(super) struct LanePermit {
    of: Arc<Lane>,
    tenant: Arc<str>,
}

/// Takes a waiter out of its lane's queue when it gives up.
struct Waiting<'a> {
    lane: &'a Lane,
    tenant: &'a str,
    ticket: u64,
}

impl State {
    fn limit(&self, lane: &str) -> usize {
        self.limits.get(lane).map_or(1, |&limit| limit.max(1))
    }
}

impl Lanes {
    /// Replaces the limits. Runs that hold a permit keep it, and count against the new limit.
    pub(super) fn set_limits(&self, limits: BTreeMap<String, usize>) {
        let mut state = self.0.lock();
        state.limits = limits;
        for lane in state.in_use.values().filter_map(Weak::upgrade) {
            lane.places.lock().limit = state.limit(&lane.name);
            lane.serve();
        }
    }

    fn lane(&self, name: &str) -> Arc<Lane> {
        let mut state = self.0.lock();
        state.in_use.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Callers choose the names, so unused lanes must not pile up.
            state.in_use.retain(|_, lane| lane.strong_count() > 0);
            let places = Mutex::new(FairQueue::new(state.limit(name)));
            let lane = Arc::new(Lane { name: name.into(), places });
            state.in_use.insert(name.to_owned(), Arc::downgrade(&lane));
            lane
        })
    }

    /// A permit, if one is free and nobody waits for it.
    pub(super) fn try_enter(&self, name: &str, tenant: &str) -> Option<LanePermit> {
        let lane = self.lane(name);
        let tenant = lane.places.lock().try_take(tenant)?;
        Some(LanePermit { of: lane, tenant })
    }

    pub(super) async fn enter(&self, name: &str, tenant: &str) -> Option<LanePermit> {
        let lane = self.lane(name);
        let (sender, permit) = oneshot::channel();
        let ticket = lane.places.lock().join(tenant, sender);
        let _waiting = Waiting { lane: &lane, tenant, ticket };
        lane.serve();
        permit.await.ok()
    }
}

impl Lane {
    /// Hands out the free places. No lock is held meanwhile, since a permit that nobody takes is
    /// dropped at once.
    fn serve(self: &Arc<Self>) {
        let next = || self.places.lock().grant();
        while let Some((tenant, waiter)) = next() {
            let _ = waiter.send(LanePermit { of: self.clone(), tenant });
        }
    }
}

impl LanePermit {
    pub(super) fn lane(&self) -> &str {
        &self.of.name
    }
}

impl Drop for LanePermit {
    fn drop(&mut self) {
        self.of.places.lock().release(&self.tenant);
        self.of.serve();
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.lane.places.lock().leave(self.tenant, self.ticket);
    }
}
