//! What Cheliped's layers share and store: ids, principals, messages, routes, and the description
//! and outcome of a turn. There is no I/O here, and no runtime.
//!
//! Structs are `#[non_exhaustive]`: `new` takes the required fields, and every other field has a
//! setter of its own name.
//!
//! ```
//! use cheliped_types::Route;
//!
//! let route = Route::new("telegram").to("42");
//! assert_eq!(serde_json::to_string(&route)?, r#"{"channel":"telegram","to":"42"}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

#[macro_use]
mod macros;

mod backoff;
mod button;
mod call;
mod context;
mod decision;
mod effect;
mod error;
mod failure;
mod id;
pub mod json;
pub mod json_schema;
mod message;
mod model;
mod patch;
mod principal;
mod reply;
mod route;
mod run_effects;
mod sampling;
pub mod text;
mod time;
mod token;
mod tools;
mod turn;
mod wake_mode;

pub use backoff::Backoff;
pub use button::Button;
pub use call::{
    CallKey, CallState, CallStep, ClientTool, Deferral, DeferredCall, Resolution, Resolver,
};
pub use context::{ContextError, RunContext};
pub use decision::ApprovalDecision;
pub use effect::{Arrival, SentMessage, ToolEffect};
pub use error::ParseError;
pub use failure::{Failure, FailureKind};
pub use id::{Lease, RunKey, RunSource};
pub use macros::{IntoField, is_default};
pub use message::{
    AssistantMessage, Attachment, Block, FailedCall, Message, Note, Notice, NoticeKind, Provenance,
    ProvenanceKind, Repair, StopReason, Thinking, ToolCall, ToolResult, UserMessage,
};
pub use model::{FastMode, ModelRef, ThinkingLevel, Usage};
pub use patch::{Patch, deserialize_patch};
pub use principal::{ChatRoom, Person, Principal, TenantUser};
pub use reply::{Media, ReplyPayload};
pub use route::{ChatType, Route, SendAction, has_global_ids};
pub use run_effects::ToolEffects;
pub use sampling::Sampling;
pub use time::Timestamp;
pub use token::Token;
pub use tools::{ApprovalRequest, ToolChoice, ToolPolicy, ToolProfile};
pub use turn::{
    Bootstrap, ContextLimits, Overflow, PromptMode, QueueMode, Skill, Task, TurnEvent, TurnOutcome,
    TurnSpec, TurnStatus, WorkspaceAccess,
};
pub use wake_mode::CronWakeMode;
