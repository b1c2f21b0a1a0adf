//! Coding agents and [transcribers](CliTranscriber) that are programs of their own, each run as a
//! child process when it is needed.
//!
//! ```
//! use cheliped_runtimes::{CliBackend, CliConfig, Output};
//!
//! let args = ["-p", "--output-format", "stream-json", "--verbose"].map(String::from);
//! let resume = [&args[..], &["--resume".into(), "{sessionId}".into()]].concat();
//! let config = CliConfig::new("claude").args(args).resume_args(resume).output(Output::Jsonl);
//! cheliped_worker::Worker::default().add_runtime("claude-cli", CliBackend::new(config));
//! ```

mod backend;
mod config;
mod output;
mod process;
mod transcriber;

pub use backend::CliBackend;
pub use config::{CliConfig, Input, Output, SessionMode};
pub use transcriber::CliTranscriber;
