//! What people type to agents: messages from chat channels, commands such as `/new`, and stop
//! words.
//!
//! [`ChatInbox`] is the handler of a [`Receiver`](cheliped_delivery::Receiver), and turns each
//! message that is let in into a run. [`Commands`] also serves a front end that has a chat window
//! of its own.

mod audience;
mod bots;
mod commands;
mod identity;
mod inbox;
mod menu;
mod moves;
mod refusals;
mod stop;
mod turn;

pub use commands::{Command, CommandContext, Commands, Effect, Reset};
pub use inbox::ChatInbox;
pub use menu::commands as menu;
