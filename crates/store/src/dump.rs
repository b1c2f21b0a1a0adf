use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use cheliped_types::Timestamp;
use futures::stream::BoxStream;

use crate::{StoreError, Version};

/// How many items there are of each kind.
pub type Counts = BTreeMap<ItemKind, u64>;

/// All that a store held at one instant, in a form that does not depend on the store.
#[non_exhaustive]
pub struct Dump {
    /// What the store counted, apart from the stream, for the reader to check against.
    pub counts: Counts,
    /// The items, kind by kind. Deliveries come in the outbox's order.
    pub items: BoxStream<'static, Result<Item, StoreError>>,
}

impl Dump {
    /// A dump of `items`, which should come to `counts`.
    pub fn new(counts: Counts, items: BoxStream<'static, Result<Item, StoreError>>) -> Self {
        Self { counts, items }
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dump").field("counts", &self.counts).finish_non_exhaustive()
    }
}

cheliped_types::words! {
    /// What an [`Item`] holds.
    #[derive(PartialOrd, Ord)]
    pub enum ItemKind {
        /// A session's state, as JSON, with its version.
        Session = "sessions",
        /// One entry of a transcript, as JSON. The key is its session's.
        TranscriptEntry = "transcript entries",
        /// A run, as JSON.
        Run = "runs",
        /// A delivery, as JSON, with its version.
        Delivery = "deliveries",
        /// A record, with its namespace, version and expiry.
        Record = "records",
        /// A blob, with its expiry.
        Blob = "blobs",
    }
}

/// One stored value in a [`Dump`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// The kind of the item.
    pub kind: ItemKind,
    /// The item's key.
    pub key: String,
    /// The value.
    pub value: Bytes,
    /// A record's namespace; else empty.
    pub namespace: String,
    /// The item's version, if its kind has one.
    pub version: Option<Version>,
    /// When the item expires, if it does.
    pub expires_at: Option<Timestamp>,
}

impl Item {
    /// An item without a namespace, a version or an expiry.
    pub fn new(kind: ItemKind, key: String, value: Bytes) -> Self {
        Self { kind, key, value, namespace: String::new(), version: None, expires_at: None }
    }
}
