use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_types::Timestamp;
use parking_lot::Mutex;

use crate::{Clock, StoreError, SystemClock};

/// Files that messages refer to.
#[async_trait]
pub trait Blobs: Send + Sync + 'static {
    /// Stores `bytes` durably, in place of whatever `key` held. With a `ttl`, by the store's
    /// clock, they may be pruned after it.
    async fn put_blob(
        &self,
        key: &str,
        bytes: Bytes,
        ttl: Option<Duration>,
    ) -> Result<(), StoreError>;

    /// The bytes under `key`.
    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError>;

    /// Removes those of `keys` that exist.
    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError>;

    /// Removes the blobs whose time is up.
    async fn prune_blobs(&self) -> Result<(), StoreError>;
}

/// [`Blobs`] in memory.
#[derive(Debug)]
pub struct MemoryBlobs {
    clock: Arc<dyn Clock>,
    /// Each with its expiry.
    blobs: Mutex<HashMap<String, (Bytes, Option<Timestamp>)>>,
}

impl MemoryBlobs {
    /// An empty store whose blobs expire by `clock`.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, blobs: Mutex::default() }
    }
}

impl Default for MemoryBlobs {
    fn default() -> Self {
        Self::new(Arc::new(SystemClock))
    }
}

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn put_blob(
        &self,
        key: &str,
        bytes: Bytes,
        ttl: Option<Duration>,
    ) -> Result<(), StoreError> {
        self.blobs.lock().insert(key.into(), (bytes, ttl.map(|ttl| self.clock.now() + ttl)));
        Ok(())
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(self.blobs.lock().get(key).map(|(bytes, _)| bytes.clone()))
    }

    async fn delete_blobs(&self, keys: &[String]) -> Result<(), StoreError> {
        let mut blobs = self.blobs.lock();
        for key in keys {
            blobs.remove(key);
        }
        Ok(())
    }

    async fn prune_blobs(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        self.blobs.lock().retain(|_, (_, expiry)| expiry.is_none_or(|expiry| now < expiry));
        Ok(())
    }
}
