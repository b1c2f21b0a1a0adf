//! The gateway: takes a message, runs an agent in the right session, and reports the reply.
//!
//! [`Gateway`] is the handle. Every method of the wire protocol that needs no connection is also a
//! [`Gateway::call`], and the feature `server` serves them over a WebSocket.
//!
//! ```
//! use cheliped_gateway::Gateway;
//! use cheliped_testkit::{Reply, ScriptedModel};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = ScriptedModel::new(|_| Reply::text("Hello."));
//! let gateway = Gateway::builder().model("demo", model).start().await?;
//! assert_eq!(gateway.send("main", "Hi!").await?.reply().await?, "Hello.");
//! # Ok(())
//! # }
//! ```

mod access;
mod agents;
mod approvals;
mod backdrop;
mod beats;
mod budget;
mod builder;
mod caller;
mod channels;
mod config;
mod core;
mod deeds;
mod deleted;
mod devices;
mod digest;
mod erase;
mod events;
mod executor;
mod files;
mod handle;
mod host;
#[cfg(feature = "cron")]
mod jobs;
mod locate;
mod maintenance;
mod methods;
mod metrics;
mod notices;
mod once;
mod present;
mod reply;
mod say;
#[cfg(feature = "server")]
mod server;
mod site;
mod tasks;
mod tools;
mod workers;

pub use budget::{Budgets, Cap, Caps, Spender, Spending};
pub use builder::{GatewayBuilder, StartError, Store};
pub use config::ContextInjection;
pub use config::{
    AccessGroup, AgentConfig, AgentDefaults, AgentSubagents, AgentToAgent, AgentsConfig,
    CommandsConfig, CrossContext, GatewayConfig, GroupChatConfig, GuestsConfig, Identity,
    InboundConfig, MessageToolConfig, MessagesConfig, ModelConfig, Permission, SessionToolsConfig,
    SessionVisibility, SilentReply, SubagentTools, SubagentsConfig, ToolsConfig, VisibleReplies,
};
pub use events::Events;
pub use files::put_attachment;
pub use handle::{Gateway, ReplyError, RunHandle};
pub use methods::Call;
#[cfg(feature = "server")]
#[doc(hidden)]
pub use server::adopt_device;
#[cfg(feature = "server")]
pub use server::{LoginLimit, ServerConfig};
pub use workers::WorkersConfig;

/// This gateway's version, as it tells clients.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
