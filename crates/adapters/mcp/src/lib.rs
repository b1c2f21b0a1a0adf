//! The tools of a [Model Context Protocol](https://modelcontextprotocol.io) server, as a plugin.
//!
//! An [`McpServer`] keeps one connection, over standard input and output or streamable HTTP, which
//! all runs share. It connects in the background, reconnects after a failure, and never repeats a
//! call. Models can log in to a server that needs OAuth, with the user's help.
//!
//! ```
//! use cheliped_mcp::{McpConfig, McpServer};
//!
//! let config = McpConfig::stdio("/usr/local/bin/notes-server", ["--read-only"])
//!     .description("The user's notes.");
//!
//! let mut worker = cheliped_worker::Worker::default();
//! worker.add_plugin(McpServer::new("notes", config)?);
//! # Ok::<(), cheliped_mcp::ConfigError>(())
//! ```

mod catalog;
mod cipher;
mod config;
mod connection;
mod error;
mod handler;
mod http;
mod key;
mod login;
mod output;
mod process;
mod running;
mod secrets;
mod server;
mod settings;
mod supervisor;

pub use config::{Auth, Identity, McpConfig, OAuthConfig, ToolFilter, Transport};
pub use key::SecretsKey;
pub use server::McpServer;
pub use settings::ConfigError;
