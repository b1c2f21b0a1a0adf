//! The API for applications: the handles for a [`Tenant`], one of its [`User`]s, a [`Conversation`]
//! and a [run](RunHandle). A gateway hands them out, and they work on any of its nodes.
//!
//! ```
//! use cheliped_app::{Input, ReplyError, User};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Ticket {
//!     is_urgent: bool,
//! }
//!
//! async fn answer(user: &User, text: &str, request_id: &str) -> Result<String, ReplyError> {
//!     let ticket: Ticket = user.conversation("triage").ask(text).await?;
//!     let input = Input::text(text).key(request_id).context(&ticket.is_urgent);
//!     user.conversation("ticket-1001").send(input).await?.reply().await
//! }
//! ```

mod approval;
mod buffers;
mod calls;
mod conversation;
mod events;
mod export;
mod feeds;
mod input;
mod message;
mod node;
mod origin;
mod output;
mod owner;
mod run;
mod scope;
mod submissions;
mod tenant;
mod user;
mod waits;

pub use approval::Approval;
pub use buffers::{Buffers, Share};
pub use calls::{WaitingCall, resolve};
pub use cheliped_admission::{Ending, Outcome};
pub use cheliped_agents::{Decision, Missing, Reviewer};
pub use conversation::{Conversation, ConversationInfo, History};
pub use events::{Cursor, Event, RunEvent, RunEvents};
pub use export::{Export, ExportItem};
pub use feeds::Feeds;
pub use input::{File, Input};
pub use message::{Message, Page, PendingInput, Role};
pub use node::Node;
#[doc(hidden)]
pub use origin::is_same_origin;
pub use owner::Owner;
pub use run::{ReplyError, RunHandle, ended};
pub use submissions::admit_submissions;
pub use tenant::Tenant;
pub use user::User;
pub use waits::Waits;
