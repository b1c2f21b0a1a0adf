use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_store::{StoreError, Version, Versioned, WriteError};
use cheliped_types::{ReplyPayload, Route, Timestamp, is_default, record, words};
use serde::{Deserialize, Serialize};

use crate::Format;

/// Where deliveries are kept. A sender takes one by updating it to
/// [`Sending`](DeliveryState::Sending) with a later `due_at`, which is its lease.
#[async_trait]
pub trait Outbox: Send + Sync + 'static {
    /// Adds `deliveries` durably and in order, apart from those whose key is there already.
    async fn enqueue(&self, deliveries: Vec<Delivery>) -> Result<(), StoreError>;

    /// The delivery under `key`.
    async fn delivery(&self, key: &str) -> Result<Option<Versioned<Delivery>>, StoreError>;

    /// The first open delivery of each route, if it is due by the store's clock. The earliest due
    /// comes first, and among equals the oldest.
    async fn due_deliveries(&self, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError>;

    /// Whether any delivery to `route` is open.
    async fn has_open_delivery(&self, route: &Route) -> Result<bool, StoreError>;

    /// The oldest deliveries in `state`.
    async fn list_deliveries(
        &self,
        state: DeliveryState,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError>;

    /// Up to `limit` deliveries in any state, in a fixed order of their keys, starting behind the
    /// key `after`. No delivery needs to have that key.
    ///
    /// The default reads the whole outbox for each page, so a store that can seek should replace it.
    async fn scan_deliveries(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        use DeliveryState::{Failed, Pending, Sending, Sent, Suppressed, Unknown};

        let mut rows = BTreeMap::new();
        // Open deliveries come first, so that one that is closed meanwhile is not missed.
        for state in [Pending, Sending, Pending, Sent, Suppressed, Failed, Unknown] {
            let listed = self.list_deliveries(state, usize::MAX).await?.into_iter();
            let later = listed.filter(|row| Some(row.value.key.as_str()) > after);
            rows.extend(later.map(|row| (row.value.key.clone(), row)));
        }
        Ok(rows.into_values().take(limit).collect())
    }

    /// Replaces the delivery with the key of `next`, if it still has the version `expected`. It
    /// keeps its place in the order.
    async fn update_delivery(
        &self,
        expected: Version,
        next: Versioned<Delivery>,
    ) -> Result<(), WriteError>;

    /// Deletes the closed deliveries in `state` whose `due_at` is more than `age` ago.
    async fn prune_deliveries(&self, state: DeliveryState, age: Duration)
    -> Result<(), StoreError>;
}

record! {
    /// One message that is owed to a chat.
    pub struct Delivery {
        /// Derives from the cause, so that enqueueing it again changes nothing.
        key: String,
        /// The chat.
        route: Route,
        /// The message.
        payload: ReplyPayload,
        /// How far the delivery has come.
        state: DeliveryState,
        /// When the delivery was enqueued.
        created_at: Timestamp,
        /// When a sender may take the open delivery, or when the delivery was closed.
        due_at: Timestamp,
    } optional {
        /// A hash of the request for it, by which a repeat is told from another request with its key.
        fingerprint: String,
        /// The agent whose words the message carries.
        agent: Option<String>,
        /// The keys of the conversations that the message comes from. Erasing one erases the message.
        sessions: Vec<String>,
        /// The platform's ids of the messages that this one answers, oldest first.
        answers: Vec<String>,
        /// If true, the message arrives without a notification. Defaults to false.
        silent: bool,
        /// Whether a silence token in its text is meant to be shown.
        keeps_tokens: bool,
        /// How the text is cut into messages. The first try fixes that.
        format: Option<Format>,
        /// True if the text goes as the caption of the first file, and is no part of its own.
        is_captioned: bool,
        /// How each of those messages stands, and then each file.
        parts: Vec<Part>,
        /// How many tries at the next message have failed.
        attempts: u32,
        /// When a sender last put the open delivery off or took it.
        deferred_at: Option<Timestamp>,
        /// When the latest try began.
        tried_at: Option<Timestamp>,
        /// When the first try at the next message began that may have arrived.
        doubted_at: Option<Timestamp>,
        /// What last went wrong.
        error: Option<String>,
    }
}

/// How one message of a [`Delivery`] stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Part {
    /// The part is unsent. While the delivery is being sent, its first such part is on its way.
    Due,
    /// The platform has the part, under this id.
    Sent(String),
    /// Nobody knows whether the platform has the part.
    Unknown,
}

words! {
    /// How far a [`Delivery`] has come.
    pub enum DeliveryState {
        /// The delivery waits for a sender.
        Pending = "pending",
        /// A sender has the delivery, and it may have reached the channel.
        Sending = "sending",
        /// The channel took every part.
        Sent = "sent",
        /// There was nothing to send: it was silent, or a hook emptied it.
        Suppressed = "suppressed",
        /// The channel did not take the delivery, or only its first messages.
        Failed = "failed",
        /// Nobody knows whether the channel took one of its messages.
        Unknown = "unknown",
    }
}

impl DeliveryState {
    /// Whether the delivery still holds up the later ones to its chat.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Sending)
    }
}

impl Delivery {
    /// The platform's ids of the messages that it is known to have.
    pub fn receipts(&self) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Sent(id) = part { Some(id.as_str()) } else { None })
    }

    /// The delivery without its message and its recipient. The key stays, so that the message is
    /// not enqueued again. Unless it has been sent, the delivery is closed as suppressed.
    #[must_use]
    pub fn erased(&self, now: Timestamp) -> Self {
        let state = match self.state {
            DeliveryState::Sent => DeliveryState::Sent,
            _ => DeliveryState::Suppressed,
        };
        let closed_at = if self.state.is_open() { now } else { self.due_at };
        let route = Route::new(&self.route.channel);
        Self::new(&self.key, route, ReplyPayload::new(""), state, self.created_at, closed_at)
    }

    /// A delivery that is due at once.
    pub fn pending(
        key: impl Into<String>,
        route: Route,
        payload: ReplyPayload,
        now: Timestamp,
    ) -> Self {
        Self::new(key, route, payload, DeliveryState::Pending, now, now)
    }
}
