//! Chat channels in both directions: the ports that they implement, access control, receiving, and
//! durable sending. None of it needs a gateway.
//!
//! A [`Receiver`] keeps [`Accounts`] connected and gives their messages to a [`MessageHandler`].
//! A [`Courier`] takes messages into an [`Outbox`] and sends them through [`Channel`]s: in order for
//! each chat, split and rendered for the platform, and with retries that survive a restart.
//! `examples/bot.rs` joins the two. Alone, a courier is a notifier:
//!
//! ```
//! use std::sync::Arc;
//! use cheliped_delivery::{Address, Courier, DeliveryState, MemoryOutbox};
//! use cheliped_types::ReplyPayload;
//! # use cheliped_delivery::{Channel, ChannelInfo, Format, Markup, Outgoing, SendError};
//! # struct Pager;
//! # #[async_trait::async_trait]
//! # impl Channel for Pager {
//! #     fn info(&self) -> ChannelInfo { ChannelInfo::new("pager", Format::new(Markup::Plain, 160_usize)) }
//! #     async fn send(&self, _: &Outgoing) -> Result<String, SendError> { Ok("1".into()) }
//! # }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let courier = Courier::builder(Arc::new(MemoryOutbox::default())).account(Pager).start();
//! let route = courier.accounts().resolve(&Address::new().to("42"), None)?;
//! courier.send("backup:monday", route, ReplyPayload::new("The backup is **done**.")).await?;
//! assert_eq!(courier.wait("backup:monday").await?.map(|it| it.state), Some(DeliveryState::Sent));
//! # Ok(())
//! # }
//! ```

mod account;
mod accounts;
mod address;
mod channel;
mod config;
mod courier;
mod download;
mod format;
mod gate;
mod handler;
mod history;
mod inbound;
mod incoming;
mod memory;
mod outbox;
mod pace;
mod pairing;
mod receiver;
pub mod reply;
mod sender_tools;
mod target;

pub use account::Account;
pub use accounts::{AccountError, Accounts};
pub use address::{Address, RouteError, chat_key};
pub use channel::{
    Channel, ChannelInfo, Content, Editor, Outgoing, OutgoingFile, Reactions, SendError, Typing,
};
pub use config::{
    AccountConfig, AckScope, AllowBots, BotLimit, DirectChat, DirectChats, DmPolicy, ErrorPolicy,
    GroupPolicy, HeartbeatVisibility, MarkdownConfig, MentionMode, MentionScope, ReplyToMode, Room,
    Streaming, StreamingMode,
};
pub use courier::{Courier, CourierBuilder, Progress, SendHooks, Verbosity};
pub use download::{DownloadedFile, Downloads, MAX_FILES};
pub use format::{Chunk, ChunkMode, Format, Markup, Tables};
pub use gate::{Admittance, Gate, Known};
pub use handler::{MessageHandler, OnConflict};
pub use history::{Overheard, RoomHistory};
pub use inbound::{
    Inbound, InboundError, Inbox, InboxError, MenuCommand, Receipt, Webhook, WebhookRequest,
    WebhookResponse,
};
pub use incoming::{Incoming, IncomingFile, Mention, Sender};
pub use memory::MemoryOutbox;
pub use outbox::{Delivery, DeliveryState, Outbox, Part};
pub use pairing::{PairingRequest, Pairings};
pub use receiver::{LinkFailure, LinkStatus, Receiver, ReceiverBuilder};
pub use sender_tools::SenderTools;
pub use target::{InvalidTarget, Target};
