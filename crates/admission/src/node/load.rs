//! How much open work a node holds. A commit counts from before it is made, so that a burst of
//! input cannot slip past the limits while the store is busy with it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{LedgerConfig, Run, RunRequest};

/// About what an open run takes in memory besides its texts.
const RUN_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(super) struct Load {
    sessions: AtomicUsize,
    bytes: AtomicUsize,
}

/// One session's part of a [`Load`], until it is dropped.
pub(super) struct Share {
    load: Arc<Load>,
    bytes: usize,
}

impl Share {
    pub(super) fn of(load: Arc<Load>) -> Self {
        Self { load, bytes: 0 }
    }

    /// Notes that the session's open runs are `runs`.
    pub(super) fn set(&mut self, runs: &[Run]) {
        let size = |run: &Run| {
            let RunRequest { input, spec, .. } = &*run.request;
            let texts = input.preamble.iter().chain(&spec.extra_system_prompt).chain([&input.text]);
            RUN_BYTES + texts.map(String::len).sum::<usize>()
        };
        let before = std::mem::replace(&mut self.bytes, runs.iter().map(size).sum());
        let change = |total: &AtomicUsize, before: usize, after: usize| {
            total.fetch_add(after.wrapping_sub(before), Relaxed);
        };
        change(&self.load.bytes, before, self.bytes);
        change(&self.load.sessions, before.min(1), self.bytes.min(1));
    }

    /// Whether the session may have another run.
    pub(super) fn has_room(&self, config: &LedgerConfig) -> bool {
        self.load.bytes.load(Relaxed) < config.max_open_bytes
            && (self.bytes > 0 || self.load.sessions.load(Relaxed) < config.max_busy_sessions)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(&[]);
    }
}
