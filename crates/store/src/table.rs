use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{MAX_CONFLICTS, RecordQuery, RecordWrite, Records, StoreError, WriteError};

const PAGE: usize = 500;

/// One namespace of [`Records`], holding values of one type as JSON.
pub struct Table<T> {
    records: Arc<dyn Records>,
    namespace: &'static str,
    ttl: Option<Duration>,
    value: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    /// The values in `namespace`.
    pub fn new(records: Arc<dyn Records>, namespace: &'static str) -> Self {
        Self { records, namespace, ttl: None, value: PhantomData }
    }

    /// Makes each value expire `ttl` after its last change.
    #[must_use]
    pub fn expiring(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// The value under `key`.
    pub async fn get(&self, key: &str) -> Result<Option<T>, StoreError> {
        let record = self.records.record(self.namespace, key).await?;
        Ok(record.map(|record| serde_json::from_slice(&record.value)).transpose()?)
    }

    /// The first `limit` values whose keys start with `prefix`, in the order of their keys.
    pub async fn list(&self, prefix: &str, limit: usize) -> Result<Vec<T>, StoreError> {
        let query = RecordQuery::new(self.namespace, prefix, limit);
        let records = self.records.list_records(query).await?;
        records.iter().map(|(_, record)| Ok(serde_json::from_slice(&record.value)?)).collect()
    }

    /// Every value whose key starts with `prefix`, read page by page.
    pub async fn all(&self, prefix: &str) -> Result<Vec<T>, StoreError> {
        let (mut values, mut query) = (Vec::new(), RecordQuery::new(self.namespace, prefix, PAGE));
        loop {
            let page = self.records.list_records(query.clone()).await?;
            let is_last = page.len() < PAGE;
            for (key, record) in page {
                values.push(serde_json::from_slice(&record.value)?);
                query.after = Some(key);
            }
            if is_last {
                return Ok(values);
            }
        }
    }

    /// The values that `is_wanted` picks, with their keys. This reads the whole table page by page,
    /// and passes over damaged values.
    pub async fn find(
        &self,
        mut is_wanted: impl FnMut(&T) -> bool,
    ) -> Result<Vec<(String, T)>, StoreError> {
        let mut found = Vec::new();
        let mut query = RecordQuery::new(self.namespace, "", PAGE);
        loop {
            let page = self.records.list_records(query.clone()).await?;
            let is_last = page.len() < PAGE;
            for (key, record) in page {
                let value = serde_json::from_slice(&record.value).ok().filter(&mut is_wanted);
                found.extend(value.map(|value| (key.clone(), value)));
                query.after = Some(key);
            }
            if is_last {
                return Ok(found);
            }
        }
    }

    /// Deletes the value under `key`, if there is one.
    pub async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.update(key, |value| *value = None).await
    }

    /// Changes the value under `key` atomically; `None` stands for an absent one.
    ///
    /// `change` runs again whenever another writer got there first, so it must have no other effect.
    pub async fn update<R>(
        &self,
        key: &str,
        mut change: impl FnMut(&mut Option<T>) -> R,
    ) -> Result<R, StoreError> {
        for _ in 0..MAX_CONFLICTS {
            let record = self.records.record(self.namespace, key).await?;
            let (expected, before) = record.map(|record| (record.version, record.value)).unzip();
            let mut value = before.as_deref().map(serde_json::from_slice).transpose()?;
            let result = change(&mut value);
            let after = value.as_ref().map(serde_json::to_vec).transpose()?.map(Bytes::from);
            if after == before {
                return Ok(result);
            }
            let mut write = RecordWrite::new(self.namespace, key, expected, after);
            write.ttl = self.ttl;
            match self.records.write_records(vec![write]).await {
                Ok(()) => return Ok(result),
                Err(WriteError::Store(error)) => return Err(error),
                Err(WriteError::Conflict | WriteError::Taken(_)) => {}
            }
        }
        Err(StoreError::Contended)
    }
}

impl<T> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.namespace).finish()
    }
}
