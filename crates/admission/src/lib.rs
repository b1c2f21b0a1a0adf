//! The run ledger. Every turn, whatever caused it, is one [`Run`] that takes one path:
//! admit, claim, execute, finish.
//!
//! All rules are methods of a [`Draft`] of one session and its open runs, and are pure. The
//! [`Ledger`] loads a draft, lets its caller decide, and commits the result on condition that the
//! session has not changed meanwhile. So a [`RunStore`] holds no logic, and any number of nodes
//! can share one.
//!
//! ```
//! use std::sync::Arc;
//! use cheliped_admission::*;
//! use cheliped_types::{ReplyPayload, RunKey, TurnOutcome, TurnStatus, UserMessage};
//! use cheliped_store::MemoryBus;
//!
//! struct Shout;
//!
//! #[async_trait::async_trait]
//! impl Executor for Shout {
//!     async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
//!         let reply = ReplyPayload::new(attempt.run().request.input.text.to_uppercase());
//!         Ok(TurnOutcome::new(TurnStatus::Completed).reply([reply]))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Arc::new(MemoryStore::default());
//! let bus = Arc::new(MemoryBus::default());
//! let ledger = Ledger::start(store, bus, Arc::new(Shout), LedgerConfig::default());
//! let key = RunKey::new("demo", "1");
//! let session = "agent:main:main".parse()?;
//! let request = RunRequest::new(key.clone(), UserMessage::new("hello"));
//! ledger.transact(&session, |draft| draft.admit(request.clone())).await?;
//! let run = ledger.wait(&key).await?.ok_or("unknown run")?;
//! assert_eq!(run.ending().ok_or("not ended")?.text(), "HELLO");
//! # Ok(())
//! # }
//! ```

mod calls;
mod config;
mod draft;
mod erase;
mod error;
mod executor;
pub mod files;
mod ledger;
mod memory;
mod node;
mod pause;
mod request;
mod run;
mod store;
mod watch;

pub use calls::{ClosedCall, OpenCall, ResolveError};
pub use config::{LedgerConfig, MAX_QUEUE_CAP, QueueConfig, QueueSettings};
pub use draft::Draft;
pub use error::LedgerError;
pub use executor::{Attempt, Executor};
pub use ledger::Ledger;
pub use memory::MemoryStore;
pub use pause::{Pause, PauseCause};
pub use request::{Conversation, Disclosure, Home, Parent, Requester, RunRequest, Visibility};
pub use run::{AbortReason, Ending, Outcome, Run, RunState};
pub use store::{Commit, RunQuery, RunStore, Snapshot, Store};
pub use watch::Watch;
