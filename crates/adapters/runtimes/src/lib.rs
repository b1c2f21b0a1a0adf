//! Coding agents that are programs of their own, run as a child process for each turn.
//!
//! ```
//! use cheliped_runtimes::{CliBackend, CliConfig, Output};
//!
//! let resume = ["-p", "--output-format", "json", "--resume", "{sessionId}"];
//! let config = CliConfig::new("claude")
//!     .args(["-p", "--output-format", "json"].map(String::from))
//!     .resume_args(resume.map(String::from).to_vec())
//!     .output(Output::Json);
//! cheliped_worker::Worker::default().add_runtime("claude-cli", CliBackend::new(config));
//! ```

mod backend;
mod config;
mod output;
mod process;

pub use backend::CliBackend;
pub use config::{CliConfig, Input, Output, SessionMode};
