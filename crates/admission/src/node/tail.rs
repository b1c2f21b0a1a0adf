//! The end of a session's transcript as a node knows it, so that a turn need not read it again.

use std::ops::Range;

use cheliped_sessions::{Log, SessionState, TranscriptEntry};
use cheliped_store::{Version, Versioned};

/// A longer tail is let go, and read from the store for each turn.
const MAX_BYTES: usize = 1 << 20;

/// Every entry from one position on, as of one version of the session.
#[derive(Default)]
pub(super) struct Tail {
    version: Option<Version>,
    log: Log,
    from: u64,
    /// Each with its length as JSON.
    entries: Vec<(TranscriptEntry, usize)>,
    /// Counts how often the entries before `from` may have changed.
    pub(super) rewrites: u64,
}

impl Tail {
    pub(super) fn bytes(&self) -> usize {
        self.entries.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Starts over unless the store, which holds `session`, still has this version.
    pub(super) fn check(&mut self, session: Option<&Versioned<SessionState>>) {
        if self.version != session.map(|session| session.version) {
            self.restart(session.map_or(0, |session| session.value.log.end));
            self.append(session, Vec::new());
        }
    }

    pub(super) fn restart(&mut self, from: u64) {
        *self = Self { from, rewrites: self.rewrites + 1, ..Self::default() };
    }

    /// Follows a commit that has added `entries`, and has left `session`.
    pub(super) fn append(
        &mut self,
        session: Option<&Versioned<SessionState>>,
        entries: Vec<TranscriptEntry>,
    ) {
        self.version = session.map(|session| session.version);
        self.log = session.map(|session| session.value.log).unwrap_or_default();
        self.from = self.from.max(self.log.context().start);
        self.entries.extend(entries.into_iter().map(weighed));
        self.entries.retain(|(entry, _)| entry.seq >= self.from);
        if self.bytes() > MAX_BYTES {
            (self.from, self.entries) = (self.log.end, Vec::new());
        }
    }

    /// Takes in the `entries` that the store has in `range`, if they join up with the tail.
    pub(super) fn prepend(&mut self, range: Range<u64>, entries: &[TranscriptEntry]) {
        if range.start >= self.from || range.end < self.from {
            return;
        }
        let (mut earlier, mut bytes) = (Vec::new(), self.bytes());
        for entry in entries.iter().filter(|entry| entry.seq < self.from) {
            let entry = weighed(entry.clone());
            bytes += entry.1;
            if bytes > MAX_BYTES {
                return;
            }
            earlier.push(entry);
        }
        self.entries.splice(..0, earlier);
        self.from = range.start;
    }

    /// The entries in `range`, if the tail has them all.
    pub(super) fn get(&self, range: &Range<u64>) -> Option<Vec<TranscriptEntry>> {
        let wanted = self.entries.iter().filter(|(entry, _)| range.contains(&entry.seq));
        (self.from <= range.start && range.end <= self.log.end)
            .then(|| wanted.map(|(entry, _)| entry.clone()).collect())
    }
}

fn weighed(entry: TranscriptEntry) -> (TranscriptEntry, usize) {
    let json = serde_json::to_vec(&entry).map_or(MAX_BYTES, |json| json.len());
    (entry, size_of::<TranscriptEntry>() + json)
}
