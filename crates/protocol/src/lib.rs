//! OpenClaw's gateway protocol, version 4, in [`wire`]. There is no I/O here, and no runtime.
//!
//! The crate root re-exports `cheliped-types`, whose ids, routes and messages the wire's types name.
//! The feature `cron` adds the `cron.*` methods and the `cron` event, whose types are those of
//! `cheliped-cron`.
//!
//! ```
//! use cheliped_protocol::wire::{ChatHistoryParams, Method};
//!
//! let params = ChatHistoryParams::new("main").limit(20);
//! assert_eq!(ChatHistoryParams::NAME, "chat.history");
//! assert_eq!(serde_json::to_string(&params)?, r#"{"sessionKey":"main","limit":20}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

#[macro_use]
extern crate cheliped_types;

pub mod wire;

pub use cheliped_types::*;
