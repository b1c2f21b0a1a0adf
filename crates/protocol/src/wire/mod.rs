//! OpenClaw's gateway protocol, version 4: JSON text frames over a WebSocket.

mod agent;
mod approvals;
mod channels;
mod chat;
mod connect;
#[cfg(feature = "cron")]
mod cron;
mod devices;
mod error;
mod event;
mod frame;
mod heartbeat;
mod history;
mod method;
mod runs;
mod sessions;
mod system;
mod usage;

pub use agent::*;
pub use approvals::*;
pub use channels::*;
pub use chat::*;
pub use connect::*;
#[cfg(feature = "cron")]
pub use cron::*;
pub use devices::*;
pub use error::*;
pub use event::*;
pub use frame::*;
pub use heartbeat::*;
pub use history::*;
pub use method::*;
pub use runs::*;
pub use sessions::*;
pub use system::*;
pub use usage::*;

pub use crate::{CronWakeMode, Patch, Token};

/// The protocol version that these types describe.
pub const VERSION: u32 = 4;
