//! A job with its bookkeeping, and the index keys that follow from it.

use std::collections::BTreeSet;

use cheliped_types::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Authority, CronJob, CronRunLogEntry, Slot};

/// Jobs that wait for their next slot, by its time.
pub(crate) const DUE: &str = "due/";
/// Jobs with a [`Claim`], by the end of its lease.
pub(crate) const HELD: &str = "held/";
/// Every job, in the order of a plain list: first [`ENABLED`], then [`DISABLED`].
pub(crate) const LISTED: &str = "list/";
pub(crate) const ENABLED: &str = "list/0/";
pub(crate) const DISABLED: &str = "list/1/";
/// Jobs by their [words](JobEntry::words), in lower case. The prefix is not, so no search matches it.
pub(super) const WORDS: &str = "WORDS/";
/// Jobs with more words than a key can hold.
pub(super) const WORDY: &str = "WORDY/";
const MAX_WORDS_BYTES: usize = 1024;
/// Jobs that cannot be read.
pub(crate) const DAMAGED: &str = "damaged/";

/// A value of any other format is treated as damaged, and so left as it is.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Format {
    #[serde(rename = "1")]
    One,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct JobEntry {
    pub(super) format: Format,
    pub(crate) job: CronJob,
    pub(crate) authority: Authority,
    /// Counts the job's edits.
    pub(crate) revision: u64,
    /// Counts the job's entries in the history.
    pub(crate) runs: u64,
    pub(crate) claim: Option<Claim>,
    /// When the slot that it last settled was due.
    pub(crate) last_slot: Option<Timestamp>,
    /// How often the job's due time has followed a clock that went back.
    pub(crate) setbacks: u32,
    /// The cause of failure that has been reported, until the job recovers.
    pub(crate) incident: Option<String>,
    /// The job has been removed, and stays only until its run has been recorded.
    pub(crate) removed: bool,
}

/// A run that has been promised and not yet recorded.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Claim {
    pub(crate) run_id: String,
    pub(crate) due_at: Timestamp,
    /// Whether the claim stands for the job's due time, which then moves on when it is recorded.
    pub(crate) advances: bool,
    /// What the runner is offered; `None` until the first offer.
    pub(crate) slot: Option<Box<Slot>>,
    /// How often the claim has been taken. This is the fencing token of its lease.
    pub(crate) offers: u32,
    /// When the claim's lease ends.
    pub(crate) until: Timestamp,
}

impl Claim {
    /// For the slot of `stored` that is due at `due_at`. A time that comes twice is two slots.
    pub(crate) fn scheduled(stored: &JobEntry, due_at: Timestamp) -> Self {
        let mut run_id = format!("{}:{}", stored.job.id, due_at.as_millis());
        if stored.setbacks > 0 {
            run_id += &format!(".{}", stored.setbacks);
        }
        Self { advances: true, ..Self::extra(run_id, due_at) }
    }

    /// For a run that leaves the schedule alone.
    pub(crate) fn extra(run_id: String, due_at: Timestamp) -> Self {
        Self { run_id, due_at, advances: false, slot: None, offers: 0, until: Timestamp::default() }
    }

    pub(crate) fn started_at(&self) -> Option<Timestamp> {
        self.slot.as_ref().map(|slot| slot.started_at)
    }
}

impl JobEntry {
    /// When the job was last edited or run, which is what its due time was worked out from.
    pub(crate) fn changed_at(&self) -> Timestamp {
        self.job.state.last_run_at_ms.unwrap_or_default().max(self.job.updated_at_ms)
    }

    pub(crate) fn new(job: CronJob, authority: Authority) -> Self {
        Self {
            format: Format::One,
            job,
            authority,
            revision: 1,
            runs: 0,
            claim: None,
            last_slot: None,
            setbacks: 0,
            incident: None,
            removed: false,
        }
    }

    /// The job as clients see it.
    pub(crate) fn view(&self) -> CronJob {
        let state = &self.job.state;
        let mut job = (self.job.clone())
            .config_revision(self.revision.to_string())
            .next_run_at_ms(state.next_run_at_ms)
            .last_run_at_ms(state.last_run_at_ms)
            .last_run_status(state.last_run_status);
        job.state.last_status = state.last_run_status;
        job.state.running_at_ms = self.claim.as_ref().and_then(Claim::started_at);
        job
    }

    /// The time of its next slot, if that has come.
    pub(crate) fn overdue(&self, now: Timestamp) -> Option<Timestamp> {
        self.job.state.next_run_at_ms.filter(|&due_at| due_at <= now)
    }

    /// The texts that a search looks in.
    pub(crate) fn words(&self) -> impl Iterator<Item = &String> {
        let job = &self.job;
        let optional = [&job.display_name, &job.description, &job.agent_id].into_iter().flatten();
        optional.chain([&job.id, &job.name])
    }

    pub(super) fn words_key(&self) -> String {
        // The key ends with the id anyway.
        let words =
            self.words().map(|text| text.to_lowercase()).filter(|text| *text != self.job.id);
        let words = Vec::from_iter(words).join("\n");
        match words.len() {
            ..=MAX_WORDS_BYTES => format!("{WORDS}{words}/{}", self.job.id),
            _ => format!("{WORDY}{}", self.job.id),
        }
    }

    pub(super) fn index_keys(&self) -> BTreeSet<String> {
        let id = &self.job.id;
        let next = self.job.state.next_run_at_ms;
        let mut keys = BTreeSet::new();
        match &self.claim {
            Some(claim) => keys.extend([timed_key(HELD, claim.until, id)]),
            None => keys.extend(next.map(|next| timed_key(DUE, next, id))),
        }
        if !self.removed {
            let listed = next.map(|next| timed_key(ENABLED, next, id));
            keys.insert(listed.unwrap_or_else(|| format!("{DISABLED}{id}")));
            keys.insert(self.words_key());
            keys.extend(self.authority.session_key.as_deref().map(|key| session_prefix(key) + id));
        }
        keys
    }
}

/// The prefix of the jobs that a session made.
pub(crate) fn session_prefix(session_key: &str) -> String {
    let hash = Sha256::digest(session_key).first_chunk().copied().map_or(0, u128::from_be_bytes);
    format!("session/{hash:032x}/")
}

pub(crate) fn timed_key(prefix: &str, time: Timestamp, id: &str) -> String {
    format!("{prefix}{:019}/{id}", time.as_millis().max(0))
}

/// One key of the index: a prefix, perhaps a time, and a job's id.
#[derive(Debug, Clone)]
pub(crate) struct IndexKey(pub(super) String);

impl IndexKey {
    pub(crate) fn id(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn time(&self) -> Timestamp {
        let millis = self.0.rsplit('/').nth(1).and_then(|millis| millis.parse().ok());
        Timestamp::from_millis(millis.unwrap_or(0))
    }
}

/// One run in the history of a job.
#[derive(Debug, Clone)]
pub(crate) struct HistoryEntry {
    /// The place among the job's entries, which holds whatever the clock did.
    pub(crate) number: u64,
    pub(crate) agent_id: Option<String>,
    /// The session that the job worked for, as the job named it.
    pub(crate) home: Option<String>,
    pub(crate) entry: CronRunLogEntry,
}
