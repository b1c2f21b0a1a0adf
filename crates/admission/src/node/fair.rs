//! Who gets the next place in a lane. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A number of places, and the waiters `W` for them.
///
/// A free place goes to the tenant that holds the fewest, and among those to the one that has gone
/// without for longest. So a tenant's backlog delays a newcomer only until one place is released.
/// One tenant's waiters are served in order.
pub(super) struct FairQueue<W> {
    pub(super) limit: usize,
    taken: usize,
    /// Counts all that happens, and so orders it.
    ticks: u64,
    /// The tenants that hold or want a place.
    tenants: HashMap<Arc<str>, Tenant<W>>,
    /// The tenants that want a place, by their rank.
    ranks: BTreeMap<(usize, u64), Arc<str>>,
}

struct Tenant<W> {
    taken: usize,
    /// When the tenant came, or last took or released a place.
    since: u64,
    /// By ticket.
    waiters: BTreeMap<u64, W>,
}

impl<W> FairQueue<W> {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, taken: 0, ticks: 0, tenants: HashMap::new(), ranks: BTreeMap::new() }
    }

    /// Takes a place for `tenant`, if one is free and nobody waits.
    pub(super) fn try_take(&mut self, tenant: &str) -> Option<Arc<str>> {
        (self.taken < self.limit && self.ranks.is_empty()).then(|| {
            self.taken += 1;
            self.change(tenant, |tenant, _| tenant.taken += 1).0
        })
    }

    /// Queues `waiter`, and returns the ticket with which it can [leave](Self::leave).
    pub(super) fn join(&mut self, tenant: &str, waiter: W) -> u64 {
        self.change(tenant, |tenant, now| _ = tenant.waiters.insert(now, waiter));
        self.ticks
    }

    pub(super) fn leave(&mut self, tenant: &str, ticket: u64) {
        self.change(tenant, |tenant, _| tenant.waiters.remove(&ticket));
    }

    /// Gives a free place to the waiter whose turn it is.
    pub(super) fn grant(&mut self) -> Option<(Arc<str>, W)> {
        let first = self.ranks.values().next().filter(|_| self.taken < self.limit)?.clone();
        self.taken += 1;
        let (name, waiter) = self.change(&first, |tenant, now| {
            (tenant.taken, tenant.since) = (tenant.taken + 1, now);
            tenant.waiters.pop_first()
        });
        Some((name, waiter?.1))
    }

    pub(super) fn release(&mut self, tenant: &str) {
        self.taken = self.taken.saturating_sub(1);
        self.change(tenant, |tenant, now| {
            (tenant.taken, tenant.since) = (tenant.taken.saturating_sub(1), now);
        });
    }

    /// Makes `change` to the tenant `name` at the next tick, and ranks the tenant anew.
    fn change<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Tenant<W>, u64) -> T,
    ) -> (Arc<str>, T) {
        self.ticks += 1;
        let newcomer = || Tenant { taken: 0, since: self.ticks, waiters: BTreeMap::new() };
        let (name, mut tenant) =
            self.tenants.remove_entry(name).unwrap_or_else(|| (name.into(), newcomer()));
        self.ranks.remove(&(tenant.taken, tenant.since));
        let result = change(&mut tenant, self.ticks);
        if !tenant.waiters.is_empty() {
            self.ranks.insert((tenant.taken, tenant.since), name.clone());
        }
        if tenant.taken > 0 || !tenant.waiters.is_empty() {
            self.tenants.insert(name.clone(), tenant);
        }
        (name, result)
    }
}
