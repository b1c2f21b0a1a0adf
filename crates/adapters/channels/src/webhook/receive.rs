//! Taking posted messages.

use std::hash::{BuildHasher, RandomState};

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Inbound, InboundError, Inbox, IncomingFile, Receipt, Webhook, WebhookRequest, WebhookResponse,
};
use tokio::sync::{Mutex, MutexGuard};

use super::payload;
use super::signature::Key;

const LANES: usize = 32;

pub(super) struct Listener {
    path: String,
    key: Key,
    /// The inbox takes a chat's messages one at a time, however the sender overlaps its posts.
    lanes: [Mutex<()>; LANES],
    hasher: RandomState,
}

impl Listener {
    pub(super) fn new(path: String, key: Key) -> Self {
        Self { path, key, lanes: Default::default(), hasher: RandomState::new() }
    }

    async fn turn(&self, chat: &str) -> Option<MutexGuard<'_, ()>> {
        Some(self.lanes.get(self.hasher.hash_one(chat) as usize % LANES)?.lock().await)
    }
}

#[async_trait]
impl Inbound for Listener {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        inbox.connected();
        std::future::pending().await
    }

    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        match payload::content(file) {
            Ok(bytes) if bytes.len() <= max_bytes => Ok(bytes.into()),
            Ok(_) => Err(InboundError::Failed(format!("the file has over {max_bytes} bytes"))),
            Err(error) => Err(InboundError::Failed(error.to_string())),
        }
    }

    /// Whoever has another secret may be another application, with ids of its own.
    fn id_scope(&self) -> Option<String> {
        Some(self.key.id())
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        Some(self)
    }
}

#[async_trait]
impl Webhook for Listener {
    fn path(&self) -> &str {
        &self.path
    }

    async fn handle(&self, request: &WebhookRequest, inbox: &dyn Inbox) -> WebhookResponse {
        let id = match self.key.verify(request) {
            Ok(id) => id,
            Err(error) => return WebhookResponse::new(401, error.to_string()),
        };
        let message = match payload::read(id, &request.body) {
            Ok(message) => message,
            Err(error) => return WebhookResponse::new(400, error.to_string()),
        };
        let _turn = self.turn(&message.reply_to.to).await;
        match inbox.offer(message).await {
            Ok(Receipt::IdInUse) => {
                WebhookResponse::new(409, "another message has this webhook-id; give each its own")
            }
            Ok(_) => WebhookResponse::new(202, ""),
            Err(_) => WebhookResponse::new(503, "the message could not be stored; post it again"),
        }
    }
}
