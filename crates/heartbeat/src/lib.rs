//! The rules of the heartbeat: a turn that an agent takes by itself, and that speaks only when
//! something needs attention. There is no I/O here. The gateway stores a [`Schedule`] for each
//! agent, and does what these rules decide:
//!
//! 1. [`Schedule::due`] says which wake is next, and [`Wake::reason_to_skip`] whether it runs.
//! 2. [`Beat::prompt`] is the turn's input.
//! 3. [`classify`] reads the turn's result.
//! 4. [`finalize`] says what to send, and [`Plan::conclude`] what to remember.
//!
//! ```
//! use cheliped_heartbeat::{Answer, Verdict, classify};
//! use cheliped_types::ReplyPayload;
//!
//! let answer = |text| Answer::new().reply(ReplyPayload::new(text));
//! assert!(matches!(classify(&answer("All fine. HEARTBEAT_OK")), Verdict::Ack(_)));
//! assert!(matches!(classify(&answer("The disk is full.")), Verdict::Alert(_)));
//! ```

mod classify;
mod config;
mod finalize;
mod gate;
mod prompt;
mod schedule;

pub use classify::{Ack, Alert, Answer, Failure, Finding, Response, Verdict, classify};
pub use config::{ActiveHours, DirectPolicy, HeartbeatConfig};
pub use finalize::{Conclusion, Plan, Surroundings, finalize};
pub use gate::Situation;
pub use prompt::{EXEC, NOTE, REMINDER, is_blank_checklist};
pub use schedule::{Beat, Cause, Finished, Schedule, Wake};
