use std::collections::HashMap;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::StoreError;

/// Files that messages refer to.
#[async_trait]
pub trait Blobs: Send + Sync + 'static {
    /// Stores `bytes` durably, in place of whatever `key` held.
    async fn put_blob(&self, key: &str, bytes: Bytes) -> Result<(), StoreError>;

    /// The bytes under `key`.
    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError>;

    /// Removes those of `keys` that exist.
    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError>;
}

/// [`Blobs`] in memory.
#[derive(Debug, Default)]
pub struct MemoryBlobs {
    blobs: Mutex<HashMap<String, Bytes>>,
}

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn put_blob(&self, key: &str, bytes: Bytes) -> Result<(), StoreError> {
        self.blobs.lock().insert(key.into(), bytes);
        Ok(())
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(self.blobs.lock().get(key).cloned())
    }

    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError> {
        let mut blobs = self.blobs.lock();
        for key in keys {
            blobs.remove(key);
        }
        Ok(())
    }
}
