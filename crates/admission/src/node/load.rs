//! How much open work a node holds. A commit counts from before it is made, so that a burst of
//! input cannot slip past the limits while the store is busy with it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{LedgerConfig, Run, RunRequest};

/// About what an open run takes in memory besides its texts.
const RUN_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(super) struct Load(Mutex<Sums>);

#[derive(Default)]
struct Sums {
    all: Work,
    by_tenant: HashMap<String, Work>,
}

#[derive(Clone, Copy, Default)]
struct Work {
    sessions: usize,
    bytes: usize,
}

/// One session's part of a [`Load`], until it is dropped.
pub(super) struct Share {
    load: Arc<Load>,
    tenant: String,
    bytes: usize,
}

impl Work {
    /// Whether the work is more than `percent` of either limit.
    fn exceeds(self, percent: usize, config: &LedgerConfig) -> bool {
        self.sessions.saturating_mul(100) > config.max_busy_sessions.saturating_mul(percent)
            || self.bytes.saturating_mul(100) > config.max_open_bytes.saturating_mul(percent)
    }

    /// Replaces a session of `before` bytes by one of `after`.
    fn replace(&mut self, before: usize, after: usize) {
        self.bytes = self.bytes + after - before;
        self.sessions = self.sessions + after.min(1) - before.min(1);
    }
}

impl Load {
    /// The tenants whose new runs are refused. The last tenth of the node's room is kept for those
    /// that hold at most a hundredth of it, so that one tenant's flood shuts no other out.
    pub(super) fn crowding(&self, config: &LedgerConfig) -> Vec<String> {
        let sums = self.0.lock();
        if !sums.all.exceeds(90, config) {
            return Vec::new();
        }
        let large = sums.by_tenant.iter().filter(|(_, work)| work.exceeds(1, config));
        large.map(|(tenant, _)| tenant.clone()).collect()
    }
}

impl Sums {
    fn replace(&mut self, tenant: &str, before: usize, after: usize) {
        self.all.replace(before, after);
        if !tenant.is_empty() {
            let (name, mut work) = self
                .by_tenant
                .remove_entry(tenant)
                .unwrap_or_else(|| (tenant.into(), Work::default()));
            work.replace(before, after);
            self.by_tenant.extend((work.sessions > 0).then_some((name, work)));
        }
    }
}

impl Share {
    pub(super) fn of(load: Arc<Load>) -> Self {
        Self { load, tenant: String::new(), bytes: 0 }
    }

    /// Notes that the session's open runs are `runs`. Behind a parked run they wait in the store
    /// alone, and do not count.
    pub(super) fn set(&mut self, runs: &[Run]) {
        let size = |run: &Run| {
            let RunRequest { input, spec, .. } = &*run.request;
            let texts = input.preamble.iter().chain(&spec.extra_system_prompt).chain([&input.text]);
            RUN_BYTES + texts.map(String::len).sum::<usize>()
        };
        let first = runs.first().filter(|first| !first.is_parked());
        let mut sums = self.load.0.lock();
        sums.replace(&self.tenant, self.bytes, 0);
        first.map_or("", |first| first.request.tenant()).clone_into(&mut self.tenant);
        self.bytes = first.map_or(0, |_| runs.iter().map(size).sum());
        sums.replace(&self.tenant, 0, self.bytes);
    }

    /// Whether the session may have another run.
    pub(super) fn has_room(&self, config: &LedgerConfig) -> bool {
        let all = self.load.0.lock().all;
        all.bytes < config.max_open_bytes
            && (self.bytes > 0 || all.sessions < config.max_busy_sessions)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(&[]);
    }
}
