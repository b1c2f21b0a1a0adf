//! Config files in OpenClaw's format: JSON5, with `$include`, `${VAR}` and secret references.
//!
//! Apart from the OTLP exporter, this is the only library crate that reads the environment.
//! Loading blocks, briefly, on files.
//!
//! ```no_run
//! use cheliped_config::{Config, Environment};
//!
//! # async fn start() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::load(None, &Environment::from_process())?;
//! let store = config.open_store().await?;
//! let gateway = store.builder(config).start().await?;
//! # Ok(())
//! # }
//! ```
//!
//! An [`AdapterRegistry`] gives a channel or a model provider of your own a section in the file.
//!
//! # Features
//!
//! No feature is on by default. A file that configures an adapter whose feature is off fails to
//! load, and the error names the feature.
//!
//! | Feature | Reads |
//! |---|---|
//! | `telegram`, `slack`, `discord`, `matrix`, `email`, `webhook` | That channel's section of `channels` |
//! | `providers` | The HTTP providers in `models.providers`, and the presets |
//! | `sqlite` | No section: the file in the state folder is the default store |
//! | `postgres` | `store` |
//! | `cron` | `cron` |
//! | `mcp` | `mcp.servers` |
//! | `runtimes` | `agents.defaults.cliBackends` |
//! | `shell` | `tools.exec`, and an agent's `sandbox` |
//! | `tools` | `tools.web`, and adds the tools for files and memory |
//! | `full` | All of the above |
//! | `local-model` | The models `local/...` |

// What only an absent adapter would use is left in place, rather than gated item by item.
#![cfg_attr(not(feature = "full"), allow(dead_code, unused_imports, unused_mut, unused_variables))]
#![cfg_attr(not(feature = "full"), allow(clippy::ptr_arg))]

mod backends;
mod channel_type;
mod channels;
mod cluster;
mod config;
mod cost;
mod dotenv;
mod duplicates;
mod environment;
mod error;
mod examine;
mod features;
mod file;
#[cfg(feature = "providers")]
mod http_provider;
mod include;
mod keys;
mod load;
#[cfg(feature = "local-model")]
mod local;
#[cfg(feature = "providers")]
mod media;
mod mistakes;
mod model_settings;
mod models;
pub mod openclaw;
mod outline;
mod path;
mod plugins;
pub mod private_files;
mod provider_type;
mod reader;
mod references;
mod registry;
mod restrictions;
mod revision;
mod schema;
#[cfg(feature = "tools")]
mod search;
mod server;
mod setup;
#[cfg(feature = "shell")]
mod shell;
mod shown;
mod skills;
mod source;
mod spelling;
mod starters;
mod store;
mod tools;
mod transcription;
mod variables;

pub use channel_type::ChannelType;
pub use config::Config;
pub use environment::Environment;
pub use error::{ConfigError, InvalidSetting};
pub use examine::{Finding, Status};
pub use outline::Outline;
pub use provider_type::ProviderType;
pub use registry::AdapterRegistry;
pub use server::{Endpoints, TlsFiles};
pub use store::{ChosenStore, OpenStoreError};
