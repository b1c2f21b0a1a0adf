//! The types that cross Cheliped's boundaries. No I/O and no runtime.
//!
//! [`wire`] is OpenClaw's gateway protocol, version 4. The crate root holds what the layers share
//! and store: ids, messages, and the description and outcome of a turn. The two are kept apart so
//! that a change to one cannot change the other.
//!
//! Structs are `#[non_exhaustive]`: `new` takes the required fields, and every other field has a
//! setter of its own name.
//!
//! ```
//! use cheliped_protocol::wire::{ChatHistoryParams, Method};
//!
//! let params = ChatHistoryParams::new("main").limit(20);
//! assert_eq!(ChatHistoryParams::NAME, "chat.history");
//! assert_eq!(serde_json::to_string(&params)?, r#"{"sessionKey":"main","limit":20}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

#[macro_use]
mod macros;

mod error;
mod id;
mod message;
mod model;
mod principal;
mod route;
mod sampling;
#[doc(hidden)]
pub mod text;
mod time;
mod tools;
mod turn;
pub mod wire;

pub use error::ParseError;
pub use id::{Lease, RunKey};
#[doc(hidden)]
pub use macros::is_default;
pub use message::{
    AssistantMessage, Attachment, Block, Message, Note, Notice, NoticeKind, Provenance,
    ProvenanceKind, StopReason, Thinking, ToolCall, ToolResult, UserMessage,
};
pub use model::{FastMode, ModelRef, ThinkingLevel, Usage};
pub use principal::{ChatRoom, Person, Principal};
pub use route::{ChatType, Media, ReplyPayload, Route, SendAction, has_global_ids};
pub use sampling::Sampling;
pub use time::Timestamp;
pub use tools::{ApprovalRequest, ToolPolicy, ToolProfile};
pub use turn::{
    Bootstrap, Failure, FailureKind, Overflow, PromptMode, QueueMode, Skill, Task, TurnEvent,
    TurnOutcome, TurnSpec, TurnStatus,
};
