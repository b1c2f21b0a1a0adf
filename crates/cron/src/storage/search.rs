//! Finding jobs by their words. Those are in keys of the index, so a search reads no other job.

use std::collections::BTreeSet;

use bytes::Bytes;
use cheliped_store::{MAX_CONFLICTS, RecordQuery, RecordWrite, StoreError};

use super::entry::{WORDS, WORDY};
use super::{COUNTS, Counts, INDEX, IndexKey, JOBS, JobStore, PAGE, decode, encode};

/// With more candidates, all jobs are read page by page instead.
const MAX_CANDIDATES: usize = 20_000;

impl JobStore {
    /// The ids of some jobs, among them all that mention `text`, which is in lower case. `None` if the
    /// index does not narrow them down. The counts must say that the jobs are searchable.
    pub(crate) async fn mentioning(
        &self,
        text: &str,
    ) -> Result<Option<BTreeSet<String>>, StoreError> {
        let mut query = RecordQuery::new(INDEX, WORDS, MAX_CANDIDATES);
        query.containing = text.into();
        let found = self.records.list_records(query).await?;
        let mut ids = self.ids(WORDY, 0, MAX_CANDIDATES).await?;
        ids.extend(found.into_iter().map(|(key, _)| IndexKey(key).id().to_owned()));
        Ok((ids.len() < MAX_CANDIDATES).then(|| ids.into_iter().collect()))
    }

    /// Gives each job its key of words, unless that has been done.
    pub(crate) async fn make_searchable(&self) -> Result<(), StoreError> {
        if self.counts().await?.0.searchable {
            return Ok(());
        }
        let mut query = RecordQuery::new(JOBS, "", PAGE);
        while let Some(last) = self.index_words(&query).await? {
            query.after = Some(last);
        }
        for _ in 0..MAX_CONFLICTS {
            let (counts, version) = self.counts().await?;
            let counts = encode(&Counts { searchable: true, ..counts })?;
            if self.try_write(vec![RecordWrite::new(INDEX, COUNTS, version, Some(counts))]).await? {
                return Ok(());
            }
        }
        Err(StoreError::Contended)
    }

    /// Does one page of jobs, and returns the last id on it.
    async fn index_words(&self, query: &RecordQuery) -> Result<Option<String>, StoreError> {
        for _ in 0..MAX_CONFLICTS {
            let mut page = self.records.list_records(query.clone()).await?;
            let mut writes = Vec::new();
            for (id, record) in &page {
                let job = decode(id, &record.value).ok().filter(|job| !job.removed);
                let Some(key) = job.map(|job| job.words_key()) else { continue };
                if self.records.record(INDEX, &key).await?.is_none() {
                    writes.push(RecordWrite::new(INDEX, &key, None, Some(Bytes::new())));
                    // Or the words of a job that is erased meanwhile would stay behind.
                    let same = Some(record.value.clone());
                    writes.push(RecordWrite::new(JOBS, id, Some(record.version), same));
                }
            }
            if writes.is_empty() || self.try_write(writes).await? {
                return Ok(page.pop().map(|(id, _)| id));
            }
        }
        Err(StoreError::Contended)
    }
}
