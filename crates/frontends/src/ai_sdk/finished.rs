//! The runs that no client needs again. Any other run is sent anew to whoever resumes, since it may
//! have ended while its client was away. The client then replaces the message that has its id.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

const REMEMBERED_RUNS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// Its end has been sent.
    Sent,
    /// A page was loaded without its end, which only another page may have been sent.
    Expected,
}

#[derive(Clone, Default)]
pub(super) struct Finished(Arc<Mutex<VecDeque<(String, Standing)>>>);

impl Finished {
    pub(super) fn has(&self, run: &str) -> bool {
        let runs = self.0.lock();
        let mut standings = runs.iter().filter(|(id, _)| id == run).peekable();
        standings.peek().is_some() && standings.all(|(_, standing)| *standing == Standing::Sent)
    }

    pub(super) fn add(&self, run: &str) {
        self.note(run, Standing::Sent);
    }

    /// Keeps `run` from ever counting as finished.
    pub(super) fn keep_open(&self, run: &str) {
        self.note(run, Standing::Expected);
    }

    fn note(&self, run: &str, standing: Standing) {
        let mut runs = self.0.lock();
        runs.truncate(REMEMBERED_RUNS - 1);
        runs.push_front((run.into(), standing));
    }
}
