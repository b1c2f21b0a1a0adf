//! Jobs in [`Records`]. A job changes in one atomic write together with its index keys, the count
//! of jobs and any entry for its history, on condition that nobody changed it meanwhile.

mod damage;
mod entry;
mod format;
mod history;
mod mark;
mod mirror;
mod search;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use cheliped_store::{
    MAX_CONFLICTS, RecordQuery, RecordWrite, Records, StoreError, Version, Versioned, WriteError,
};
use cheliped_types::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

pub(crate) use self::entry::{
    Claim, DAMAGED, DISABLED, DUE, ENABLED, HELD, HistoryEntry, IndexKey, JobEntry, LISTED,
    session_prefix, timed_key,
};
use self::format::StoredEntry;
pub(crate) use self::format::{decode_history_entry, decode_notes, encode_notes};
pub(crate) use self::history::RUNS;
use self::mirror::Mirror;

pub(crate) const JOBS: &str = "cron-jobs";
pub(crate) const SCRATCH: &str = "cron-scratch";
const INDEX: &str = "cron-index";
const COUNTS: &str = "counts";
const PAGE: usize = 500;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) enabled: usize,
    pub(crate) disabled: usize,
    /// True once every job has its key of words. Format 1 has no such keys.
    #[serde(default)]
    pub(crate) searchable: bool,
}

impl Counts {
    fn of(keys: &BTreeSet<String>) -> Self {
        let count = |prefix| keys.iter().filter(|key| key.starts_with(prefix)).count();
        Self { enabled: count(ENABLED), disabled: count(DISABLED), searchable: false }
    }

    pub(crate) fn total(self) -> usize {
        self.enabled + self.disabled
    }
}

/// What a job is to become.
#[derive(Debug, Default)]
pub(crate) struct Change {
    /// `None` deletes the job, with its notes.
    pub(crate) job: Option<JobEntry>,
    pub(crate) logged: Option<HistoryEntry>,
    pub(crate) scratch: Option<RecordWrite>,
}

impl From<JobEntry> for Change {
    fn from(job: JobEntry) -> Self {
        Self { job: Some(job), ..Self::default() }
    }
}

pub(crate) struct JobStore {
    records: Arc<dyn Records>,
    /// Keeps this node's writers from fighting over the one record of counts.
    counting: Mutex<()>,
    /// The time of change that this node stored last.
    marked: parking_lot::Mutex<Option<Timestamp>>,
}

impl JobStore {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        Self { records, counting: Mutex::default(), marked: parking_lot::Mutex::default() }
    }

    pub(crate) fn records(&self) -> &dyn Records {
        &*self.records
    }

    pub(crate) async fn load(&self, id: &str) -> Result<Option<Versioned<JobEntry>>, StoreError> {
        let Some(Versioned { version, value }) = self.records.record(JOBS, id).await? else {
            return Ok(None);
        };
        Ok(Some(Versioned { version, value: decode(id, &value)? }))
    }

    /// The records of the jobs `ids`. They are asked for at once, so that a store can read them together.
    pub(crate) async fn records_of(
        &self,
        ids: &[String],
    ) -> Result<Vec<Option<Versioned<Bytes>>>, StoreError> {
        let reads = Vec::from_iter(ids.iter().map(|id| self.records.record(JOBS, id)));
        futures::future::try_join_all(reads).await
    }

    /// The first `limit` keys of the index that start with `prefix` and follow `after`.
    pub(crate) async fn index(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<Vec<IndexKey>, StoreError> {
        let mut query = RecordQuery::new(INDEX, prefix, limit);
        query.after = after;
        let page = self.records.list_records(query).await?;
        Ok(page.into_iter().map(|(key, _)| IndexKey(key)).collect())
    }

    /// The ids of the jobs under an index `prefix`, without the first `skip`, and `limit` at most.
    pub(crate) async fn ids(
        &self,
        prefix: &str,
        mut skip: usize,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let mut ids = Vec::new();
        let mut after = None;
        while ids.len() < limit {
            let wanted = skip.saturating_add(limit - ids.len()).min(PAGE);
            let page = self.index(prefix, after, wanted).await?;
            ids.extend(page.iter().skip(skip).map(|key| key.id().to_owned()));
            if page.len() < wanted {
                break;
            }
            skip = skip.saturating_sub(page.len());
            after = page.last().map(|key| key.0.clone());
        }
        Ok(ids)
    }

    /// The counts, and a version that changes with each job that comes, goes or is switched.
    pub(crate) async fn counts(&self) -> Result<(Counts, Option<Version>), StoreError> {
        let (version, json) = (self.records.record(INDEX, COUNTS).await?)
            .map(|record| (record.version, record.value))
            .unzip();
        let no_jobs = Counts { searchable: true, ..Counts::default() };
        if let Ok(counts) = json.map_or(Ok(no_jobs), |json| serde_json::from_slice(&json)) {
            return Ok((counts, version));
        }
        tracing::warn!("the count of cron jobs is damaged; counting them again");
        let mut counts = Counts::default();
        self.scan(INDEX, ENABLED, |_, _| counts.enabled += 1).await?;
        self.scan(INDEX, DISABLED, |_, _| counts.disabled += 1).await?;
        Ok((counts, version))
    }

    /// Shows `visit` each record of `namespace` whose key starts with `prefix`.
    pub(crate) async fn scan(
        &self,
        namespace: &str,
        prefix: &str,
        mut visit: impl FnMut(&str, &[u8]),
    ) -> Result<(), StoreError> {
        let mut query = RecordQuery::new(namespace, prefix, PAGE);
        loop {
            let mut page = self.records.list_records(query.clone()).await?;
            page.iter().for_each(|(key, record)| visit(key, &record.value));
            if page.len() < PAGE {
                return Ok(());
            }
            query.after = page.pop().map(|(key, _)| key);
            tokio::task::yield_now().await;
        }
    }

    /// Reads the job `id`, and makes the change that `decide` asks for, if any. `decide` runs again
    /// whenever another writer got there first, so it must have no other effect.
    pub(crate) async fn update<T>(
        &self,
        id: &str,
        mut decide: impl FnMut(Option<JobEntry>) -> (Option<Change>, T),
    ) -> Result<T, StoreError> {
        for _ in 0..MAX_CONFLICTS {
            let before = self.load(id).await?;
            let (change, result) = decide(before.as_ref().map(|job| job.value.clone()));
            let Some(change) = change else { return Ok(result) };
            if self.commit(id, before.as_ref(), change).await? {
                return Ok(result);
            }
        }
        Err(StoreError::Contended)
    }

    /// Makes `change` if the job is still as `before`, and says whether it was.
    pub(crate) async fn commit(
        &self,
        id: &str,
        before: Option<&Versioned<JobEntry>>,
        Change { job, logged, scratch }: Change,
    ) -> Result<bool, StoreError> {
        if let Some(changed_at) = job.as_ref().map(JobEntry::changed_at)
            && before.is_none_or(|before| before.value.changed_at() != changed_at)
        {
            self.mark_change(changed_at).await?;
        }
        let old_keys = before.map(|job| job.value.index_keys()).unwrap_or_default();
        let new_keys = job.as_ref().map(JobEntry::index_keys).unwrap_or_default();
        let value = job.clone().map(|job| encode(&StoredEntry::store(job))).transpose()?;
        let write = RecordWrite::new(JOBS, id, before.map(|job| job.version), value);
        let written = write.next.as_ref().map(|next| next.version);

        let mut writes = vec![write];
        writes.extend(scratch);
        if job.is_none() {
            writes.push(self.overwrite(SCRATCH, id, None).await?);
        }
        if let Some(logged) = logged {
            writes.push(self.log(logged).await?);
        }
        match self.write_indexed(writes, &old_keys, &new_keys).await {
            // The write may have landed all the same, and its version tells.
            Err(error) => match self.records.record(JOBS, id).await {
                Ok(found) if found.as_ref().map(|found| found.version) == written => Ok(true),
                _ => Err(error),
            },
            done => done,
        }
    }

    /// Applies `writes` together with a job's move in the index. False is a conflict.
    async fn write_indexed(
        &self,
        mut writes: Vec<RecordWrite>,
        old_keys: &BTreeSet<String>,
        new_keys: &BTreeSet<String>,
    ) -> Result<bool, StoreError> {
        for key in old_keys.symmetric_difference(new_keys) {
            let value = new_keys.contains(key).then(Bytes::new);
            writes.push(self.overwrite(INDEX, key, value).await?);
        }
        let old = Counts::of(old_keys);
        let new = Counts::of(new_keys);
        let mut _turn = None;
        if old != new {
            _turn = Some(self.counting.lock().await);
            let (counts, version) = self.counts().await?;
            let counts = Counts {
                enabled: (counts.enabled + new.enabled).saturating_sub(old.enabled),
                disabled: (counts.disabled + new.disabled).saturating_sub(old.disabled),
                ..counts
            };
            writes.push(RecordWrite::new(INDEX, COUNTS, version, Some(encode(&counts)?)));
        }
        self.try_write(writes).await
    }

    /// False is a conflict.
    async fn try_write(&self, writes: Vec<RecordWrite>) -> Result<bool, StoreError> {
        match self.records.write_records(writes).await {
            Ok(()) => Ok(true),
            Err(WriteError::Store(error)) => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// A write that replaces whatever is under `key` now.
    async fn overwrite(
        &self,
        namespace: &str,
        key: &str,
        value: Option<Bytes>,
    ) -> Result<RecordWrite, StoreError> {
        let found = self.records.record(namespace, key).await?;
        Ok(RecordWrite::new(namespace, key, found.map(|record| record.version), value))
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Bytes, StoreError> {
    Ok(serde_json::to_vec(value)?.into())
}

pub(crate) fn decode(id: &str, json: &[u8]) -> Result<JobEntry, StoreError> {
    let damaged = |cause: String| StoreError::Damaged(format!("cron job {id}: {cause}").into());
    match serde_json::from_slice(json).map(StoredEntry::load) {
        Ok(stored) if stored.job.id == id => Ok(stored),
        Ok(_) => Err(damaged("it holds another id".into())),
        Err(error) => Err(damaged(error.to_string())),
    }
}
