//! The outbox: replies that are owed to chat channels, in order for each chat.
//!
//! ```
//! use cheliped_delivery::{Delivery, MemoryOutbox, Outbox};
//! use cheliped_protocol::{ReplyPayload, Route, Timestamp};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), cheliped_store::StoreError> {
//! let outbox = MemoryOutbox::default();
//! let route = Route::new("telegram").to("42".to_owned());
//! let notice = Delivery::pending("backup:monday", route, ReplyPayload::new("Done."), Timestamp::default());
//! outbox.enqueue(vec![notice.clone(), notice]).await?;
//! assert_eq!(outbox.due_deliveries(10).await?.len(), 1);
//! # Ok(())
//! # }
//! ```

mod channel;
mod format;
mod inbound;
mod memory;
mod outbox;

pub use channel::{
    Channel, ChannelInfo, Content, Editor, InvalidTarget, Outgoing, OutgoingFile, SendError,
    Target, Typing,
};
pub use format::{Chunk, ChunkMode, Format, Markup, Tables};
pub use inbound::{
    Inbound, InboundError, Inbox, InboxError, Incoming, IncomingFile, Mention, Sender, Webhook,
    WebhookRequest, WebhookResponse,
};
pub use memory::MemoryOutbox;
pub use outbox::{Delivery, DeliveryState, Outbox};
