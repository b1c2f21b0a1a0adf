//! Test doubles for Cheliped's ports, and the [`conformance`] suites that their implementations
//! must pass.
//!
//! ```
//! use cheliped_admission::MemoryStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! cheliped_testkit::conformance::store(async |clock| MemoryStore::new(clock)).await;
//! # }
//! ```
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a failed check is a panic here")]

mod channel;
mod clock;
pub mod conformance;
mod faults;
mod http;
mod inbox;
mod model;

pub use channel::{ChannelCall, Fate, RecordingChannel};
pub use clock::TestClock;
pub use faults::{Access, Fault, FaultyStore};
pub use http::{HttpReply, HttpRequest, HttpStub};
pub use inbox::RecordingInbox;
pub use model::{Reply, ScriptedModel};
