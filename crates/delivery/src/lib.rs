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

mod memory;
mod outbox;

pub use memory::MemoryOutbox;
pub use outbox::{Delivery, DeliveryState, Outbox};
