//! An agent gateway to embed: it takes a message, runs a model with tools in the right session, and
//! reports the reply. Nothing that it has acknowledged is lost.
//!
//! Start at [`Gateway::builder`], and act for each of your users through [`Gateway::user`]. Implement [`Model`], [`Tool`] or [`Plugin`] to give agents something new.
//!
//! ```
//! use cheliped::protocol::StopReason;
//! use cheliped::worker::{ModelError, ModelEvent, ModelRequest, ModelStream};
//! use cheliped::{Gateway, Model};
//!
//! struct Parrot;
//!
//! #[cheliped::async_trait]
//! impl Model for Parrot {
//!     async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
//!         let heard = request.messages.last().map(|message| message.text()).unwrap_or_default();
//!         let events = [ModelEvent::Text(heard), ModelEvent::Finished(StopReason::Stop)];
//!         Ok(Box::pin(futures::stream::iter(events.map(Ok))))
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let gateway = Gateway::builder()
//!     .model("parrot", Parrot)
//!     .configure(|config| config.agents.defaults.model.primary = "parrot/grey".parse().ok())
//!     .start()
//!     .await?;
//! assert_eq!(gateway.send("main", "Hello!").await?.reply().await?, "Hello!");
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` | The durable store for one process |
//! | `postgres` | The durable store, and the bus, for any number of nodes |
//! | `providers` | Models over HTTP, and `images` |
//! | `images` | Scaling images before models are shown them |
//! | `remote` | `HttpDispatcher`, the way from a remote worker to its gateways |
//! | `runtimes` | Coding agents run as child processes |
//! | `tools` | The tools for files, memory and the web |
//! | `shell` | The tools `exec` and `process`, in a sandbox |
//! | `mcp` | The tools of MCP servers |
//! | `cron` | Scheduled jobs |
//! | `telegram`, `slack`, `discord`, `matrix`, `email`, `webhook` | Those chat channels |
//! | `server` | OpenClaw's WebSocket protocol, as an axum router |
//! | `tls` | HTTPS for that server |
//! | `ai-sdk`, `ag-ui`, `openai`, `mcp-server`, `hooks` | Those protocols, as axum routers in `frontends` |
//! | `jwt` | A login for them by JSON Web Token |
//! | `console` | A web page that shows what every run did, as an axum router |
//! | `control-ui` | A router for the files of OpenClaw's Control UI |
//! | `config` | Config files in OpenClaw's format, and all of the above |
//! | `otel`, `otlp` | Spans that join OpenTelemetry traces, and an exporter for them |
//! | `pdf` | A reader of PDFs for the tools, and `tools` |
//! | `local-model` | Small models that run in this process, also from a config file |
//! | `import` | Moving in from a state folder of OpenClaw, and `config` |

pub use async_trait::async_trait;
pub use cheliped_admission as admission;
pub use cheliped_agents as agents;
pub use cheliped_agents::{AgentDefinition, AgentRequest, Missing, Reviewer};
pub use cheliped_app as app;
pub use cheliped_app::{Conversation, Input, ReplyError, RunEvent, Tenant, User};
pub use cheliped_budget as budget;
#[cfg(any(
    feature = "telegram",
    feature = "slack",
    feature = "discord",
    feature = "matrix",
    feature = "email",
    feature = "webhook"
))]
pub use cheliped_channels as channels;
pub use cheliped_chats as chats;
#[cfg(feature = "config")]
pub use cheliped_config as config;
#[cfg(feature = "console")]
pub use cheliped_console as console;
#[cfg(feature = "cron")]
pub use cheliped_cron as cron;
pub use cheliped_delivery as delivery;
#[cfg(feature = "frontends")]
pub use cheliped_frontends as frontends;
pub use cheliped_gateway as gateway;
pub use cheliped_gateway::{Error, Gateway, GatewayBuilder, GatewayConfig, RunHandle};
pub use cheliped_heartbeat as heartbeat;
#[cfg(feature = "import")]
pub use cheliped_import as import;
#[cfg(feature = "local-model")]
pub use cheliped_local_model as local_model;
#[cfg(feature = "mcp")]
pub use cheliped_mcp as mcp;
#[cfg(feature = "otel")]
pub use cheliped_otel as otel;
pub use cheliped_plugin as plugin;
pub use cheliped_plugin::{
    Model, Plugin, Tool, ToolContext, ToolError, ToolOutput, client_tool, tool_fn,
};
#[cfg(feature = "postgres")]
pub use cheliped_postgres as postgres;
pub use cheliped_protocol as protocol;
pub use cheliped_protocol::wire;
#[cfg(feature = "providers")]
pub use cheliped_providers as providers;
pub use cheliped_remote as remote;
#[cfg(feature = "runtimes")]
pub use cheliped_runtimes as runtimes;
pub use cheliped_sessions as sessions;
#[cfg(feature = "shell")]
pub use cheliped_shell as shell;
#[cfg(feature = "sqlite")]
pub use cheliped_sqlite as sqlite;
pub use cheliped_store as store;
#[cfg(feature = "tools")]
pub use cheliped_tools as tools;
pub use cheliped_types as types;
pub use cheliped_worker as worker;
