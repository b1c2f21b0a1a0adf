//! Sessions: how they are named, which one a message belongs to, and what they hold.
//!
//! A [`SessionKey`] names one [`SessionState`] and one transcript. A reset moves the
//! point at which the conversation starts and deletes nothing. Changes are made on a
//! [`SessionDraft`], which is pure, and reach a [`SessionStore`] as one conditional write.
//!
//! ```
//! use cheliped_types::{Message, Timestamp, UserMessage};
//! use cheliped_sessions::{Audience, MemorySessions, SessionDraft, SessionKey, SessionStore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = MemorySessions::default();
//! let key: SessionKey = "agent:main:notes".parse()?;
//! let mut draft = SessionDraft::new(key.clone(), store.session(&key).await?, Timestamp::default());
//! draft.entry_mut().label = Some("Notes".into());
//! draft.append(None, Audience::All, Message::User(UserMessage::new("Buy milk.")));
//! store.write_session(draft.into_write()).await?;
//! assert_eq!(store.transcript(&key, 0..10).await?.len(), 1);
//! # Ok(())
//! # }
//! ```

mod agent;
mod calls;
mod config;
mod draft;
mod entry;
mod events;
mod key;
mod memory;
pub mod outside_id;
mod reset;
mod routing;
mod send_policy;
mod store;
mod time;
mod transcript;
mod users;

pub use agent::AgentId;
pub use calls::call_key;
pub use config::{DmScope, GroupScope, Maintenance, MaintenanceMode, SessionConfig, SessionScope};
pub use draft::{SessionDraft, SessionState};
pub use entry::{Group, KeyForm, LastRun, QueueOverrides, SessionEntry, SessionStatus};
pub use events::{SystemEvent, SystemEvents};
pub use key::{KeyError, SessionKey, SessionKind};
pub use memory::MemorySessions;
pub use reset::{ResetByType, ResetMode, ResetPolicy};
pub use routing::{Binding, BindingMatch, BindingScopes, Origin, Peer};
pub use send_policy::{SendMatch, SendPolicy, SendRule};
pub use store::{SessionPage, SessionQuery, SessionStore, SessionWrite};
pub use time::{local_date, local_time, utc_time};
pub use transcript::{Audience, Log, TranscriptEntry, said_in_chat};
