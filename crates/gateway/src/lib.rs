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

mod caller;
mod devices;
mod error;
mod events;
mod handle;
mod methods;
mod metrics;
mod present;
#[cfg(feature = "server")]
mod server;

pub use cheliped_agents::config::*;
pub use cheliped_agents::{Error, Spending, StartError, Store};
pub use cheliped_app::{ReplyError, RunHandle};
pub use cheliped_remote::WorkersConfig;
pub use error::to_wire;
pub use events::Events;
pub use handle::{Gateway, GatewayBuilder};
#[cfg(feature = "server")]
pub use server::{Denied, HttpServer, LoginLimit, ServerConfig, TrustedProxy, adopt_device};
#[cfg(feature = "tls")]
pub use server::{InvalidTls, Tls};

/// This gateway's version, as it tells clients.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
