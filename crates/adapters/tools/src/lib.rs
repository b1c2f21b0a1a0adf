//! Tools for agents, under the names and arguments that OpenClaw gives them.
//!
//! ```
//! let mut worker = cheliped_worker::Worker::default();
//! worker.add_tool(cheliped_tools::Read::default());
//! ```

mod read;
mod workspace;

pub use read::{Read, ReadArgs};
