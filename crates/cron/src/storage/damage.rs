//! Jobs that cannot be read, and index keys that lead nowhere.

use std::collections::BTreeSet;

use bytes::Bytes;
use cheliped_store::{RecordWrite, StoreError};

use super::{DAMAGED, INDEX, IndexKey, JOBS, JobStore, SCRATCH, decode};

impl JobStore {
    /// Takes `key` out of the index unless its job calls for it. A job that cannot be read is noted
    /// as damaged, and its record stays as it is.
    pub(crate) async fn tidy(&self, key: &IndexKey) -> Result<(), StoreError> {
        let id = key.id();
        let record = self.records.record(JOBS, id).await?;
        let wanted = match record.as_ref().map(|record| decode(id, &record.value)) {
            None => BTreeSet::new(),
            Some(Ok(stored)) => stored.index_keys(),
            Some(Err(error)) => {
                tracing::error!(job = id, %error, "a cron job is damaged, and has been set aside");
                BTreeSet::from([format!("{DAMAGED}{id}")])
            }
        };
        if wanted.contains(&key.0) {
            return Ok(());
        }
        // Writing the job back as it is makes the rest depend on its not having changed.
        let (version, value) = record.map(|record| (record.version, record.value)).unzip();
        let mut writes = vec![RecordWrite::new(JOBS, id, version, value)];
        for key in wanted {
            writes.push(self.overwrite(INDEX, &key, Some(Bytes::new())).await?);
        }
        self.write_indexed(writes, &[key.0.clone()].into(), &BTreeSet::new()).await.map(drop)
    }

    /// Deletes a job that cannot be read. Only a scan can find its index keys.
    pub(crate) async fn purge(&self, id: &str) -> Result<(), StoreError> {
        let writes =
            vec![self.overwrite(JOBS, id, None).await?, self.overwrite(SCRATCH, id, None).await?];
        let suffix = format!("/{id}");
        let mut keys = BTreeSet::new();
        self.scan(INDEX, "", |key, _| keys.extend(key.ends_with(&suffix).then(|| key.to_owned())))
            .await?;
        let is_written = self.write_indexed(writes, &keys, &BTreeSet::new()).await?;
        if is_written { Ok(()) } else { Err(StoreError::Contended) }
    }
}
