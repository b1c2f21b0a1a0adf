//! The bus: `LISTEN` and `NOTIFY` on a connection of its own.

mod audience;
mod link;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_store::{Bus, MemoryBus, Version};
use futures::stream::BoxStream;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use self::audience::Audience;
use self::link::{Link, Shared};
use crate::Postgres;
use crate::database::Connector;
use crate::error::QueryError;

/// The most bytes of topic and payload that other nodes hear of in one message.
const MAX_MESSAGE: usize = 1 << 20;
/// What may wait to be sent.
const QUEUE_MESSAGES: usize = 8192;
const QUEUE_BYTES: usize = 16 << 20;

/// Subscribers on this node hear a message at once, and those on other nodes of the same schema
/// soon after. A message goes only to the nodes that are known to listen, which takes a round trip
/// after their first subscription. Other nodes also miss it if it is larger than 1 MiB, if 8192
/// messages or 16 MiB are waiting to be sent, or while either node is not connected.
impl Bus for Postgres {
    fn publish(&self, topic: &str, payload: Bytes) {
        let Shared { local, audience, .. } = &*self.relay.shared;
        local.publish(topic, payload.clone());
        let is_heard = audience.lock().of(topic).is_some();
        if is_heard && self.relay.enqueue(topic, payload).is_none() {
            tracing::debug!(topic, "the other nodes miss a message");
        }
    }

    fn subscribe(&self, topic: &str) -> BoxStream<'static, Bytes> {
        let shared = &self.relay.shared;
        let messages = shared.local.subscribe(topic);
        shared.update(|audience| audience.subscribe(topic));
        messages
    }
}

/// This node's end of the bus. Its task ends when it is closed or dropped.
pub(crate) struct Relay {
    shared: Arc<Shared>,
    queue: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
    timeout: Duration,
}

struct Queued {
    topic: String,
    payload: Bytes,
    _room: OwnedSemaphorePermit,
}

impl Relay {
    /// Returns once it is listening.
    pub(crate) async fn start(connector: Connector, channel: String) -> Result<Self, QueryError> {
        let (queue, queued) = mpsc::channel(QUEUE_MESSAGES);
        let node = Version::fresh().into();
        let shared = Arc::new(Shared {
            local: MemoryBus::default(),
            audience: Audience::new(node).into(),
            owed: Notify::new(),
            closing: Notify::new(),
        });
        let room = Arc::new(Semaphore::new(QUEUE_BYTES));
        let relay = Self { shared: shared.clone(), queue, room, timeout: connector.timeout };
        let (started, listening) = oneshot::channel();
        let link = Link { connector, shared, channel, node };
        tokio::spawn(link.run(queued, started));
        listening.await.map_err(|_| QueryError::Closed)??;
        Ok(relay)
    }

    fn enqueue(&self, topic: &str, payload: Bytes) -> Option<()> {
        let size = Some(topic.len() + payload.len()).filter(|size| *size <= MAX_MESSAGE)?;
        let room = self.room.clone().try_acquire_many_owned(size.try_into().ok()?).ok()?;
        self.queue.try_send(Queued { topic: topic.into(), payload, _room: room }).ok()
    }

    pub(crate) async fn close(&self) {
        self.room.close();
        self.shared.closing.notify_one();
        let _ = tokio::time::timeout(self.timeout, self.queue.closed()).await;
    }
}
