//! Agents on top of the ledger: who is asking, submitting, approvals, background tasks, and the
//! runners of jobs and heartbeats. This layer knows no wire protocol and no HTTP.
//!
//! [`Agents`] runs a node. A front end, such as the gateway, takes the few [`Services`] that it
//! needs, and hears what happens through an [`Observer`].
//!
//! ```
//! use std::sync::Arc;
//! use cheliped_admission::{MemoryStore, Requester, RunRequest};
//! use cheliped_agents::{Agents, Setup, Uploads};
//! use cheliped_store::{MemoryBus, SystemClock};
//! use cheliped_testkit::{Reply, ScriptedModel};
//! use cheliped_types::{Principal, RunKey, UserMessage};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut setup = Setup::default();
//! setup.worker.add_model("demo", ScriptedModel::new(|_| Reply::text("Hello.")));
//! let store = Arc::new(MemoryStore::default());
//! let bus = Arc::new(MemoryBus::default());
//! let agents = Agents::start(setup, store, bus, Arc::new(SystemClock), Arc::new(())).await?;
//!
//! let services = agents.services();
//! let (_, session) = services.sessions.find("main", None).await?;
//! let request = RunRequest::new(RunKey::new("app", "1"), UserMessage::new("Hi!"))
//!     .requester(Requester::of(Principal::Operator));
//! let admit = |draft: &mut cheliped_admission::Draft, _: &mut _| Ok(draft.admit(request.clone())?);
//! services.submitter.submit(&session, &request, &Uploads::default(), admit).await?;
//!
//! let run = services.sessions.ledger.wait(&request.key).await?.ok_or("unknown run")?;
//! assert_eq!(run.ending().ok_or("not ended")?.text(), "Hello.");
//! # Ok(())
//! # }
//! ```

mod access;
mod agents;
mod approvals;
mod background;
mod beats;
mod decision;
mod erase;
mod error;
mod events;
pub mod input;
#[cfg(feature = "cron")]
mod jobs;
mod maintenance;
mod notices;
mod outbound;
mod revoke;
mod roster;
mod services;
mod sessions;
mod settings;
mod submissions;
mod submit;
mod tasks;
mod tools;
mod traces;
mod turns;
mod uploads;

pub use access::{Access, person};
pub use agents::Agents;
pub use approvals::{Approvals, StandingApproval};
pub use cheliped_admission::Store;
pub use cheliped_budget::{Meter, Spending};
pub use cheliped_definitions::{AgentDefinition, AgentRequest, AgentSource, config};
pub use decision::{ApprovalSubject, Decision, PendingApproval, Reviewer, SettledApproval};
pub use erase::Eraser;
pub use error::{Error, Missing, StartError};
pub use events::{Event, Observer, SessionChange};
pub use outbound::Outbound;
pub use revoke::Revoker;
pub use roster::{Agent, Roster};
pub use services::Services;
pub use sessions::{Sessions, check_open, claim};
pub use settings::{Settings, Setup};
pub use submissions::Submission;
pub use submit::{Submitted, Submitter, is_repeat};
pub use tasks::Tasks;
pub use uploads::{Upload, UploadLimits, Uploads};
