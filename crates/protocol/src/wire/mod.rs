//! OpenClaw's gateway protocol, version 4: JSON text frames over a WebSocket.

mod absent;
mod action;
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
mod host;
mod method;
mod runs;
mod session_usage;
mod sessions;
mod system;
mod usage;
mod workspace;

pub use absent::*;
pub use action::*;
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
pub use host::*;
pub use method::*;
pub use runs::*;
pub use session_usage::*;
pub use sessions::*;
pub use system::*;
pub use usage::*;
pub use workspace::*;

pub use crate::{CronWakeMode, Patch, Token};

/// The protocol version that these types describe.
pub const VERSION: u32 = 4;
