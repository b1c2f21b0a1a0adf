//! Heartbeats: turns that an agent takes by itself, and that send a message only when something
//! needs attention. One such turn is a *beat*.
//!
//! [`Heartbeats`] keeps a durable [`Schedule`] for each agent and decides when a beat starts. Your
//! [`BeatRunner`] runs the beat, usually with these pure rules:
//!
//! 1. [`Beat::prompt`] builds the turn's input, from a [`Checklist`] if there is one.
//! 2. [`classify`] reads the turn's result.
//! 3. [`finalize`] says what to send, and [`Plan::conclude`] what to store.
//!
//! ```
#![doc = include_str!("../examples/heartbeat.rs")]
//! ```

mod agent;
mod beat;
mod checklist;
mod classify;
mod conclusion;
mod config;
mod driver;
mod event;
mod finalize;
mod gate;
mod heartbeats;
mod prompt;
mod reason;
mod roster;
mod runner;
mod schedule;
mod storage;

pub use agent::AgentHeartbeat;
pub use beat::{Beat, Cause, EXEC, Finished, NOTE, REMINDER, Wake};
pub use checklist::{Checklist, is_blank_checklist};
pub use classify::{Ack, Alert, Answer, BeatFailure, Finding, Response, Verdict, classify};
pub use conclusion::Conclusion;
pub use config::{ActiveHours, DirectPolicy, HeartbeatConfig};
pub use event::{HeartbeatEvent, HeartbeatOutcome, Indicator};
pub use finalize::{DeliveryContext, Plan, finalize};
pub use gate::Situation;
pub use heartbeats::{Heartbeats, WakeTicket};
pub use prompt::ReplyMode;
pub use reason::{FailureReason, NoRoute, SkipReason};
pub use runner::BeatRunner;
pub use schedule::Schedule;
