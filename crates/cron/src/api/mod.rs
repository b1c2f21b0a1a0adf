//! Jobs, runs and the requests about them. Their JSON is that of OpenClaw's `cron.*` methods.

mod custom;
mod delivery;
mod job;
mod patch;
mod payload;
mod requests;
mod run;
mod status;

pub use cheliped_types::CronWakeMode;
pub use custom::*;
pub use delivery::*;
pub use job::*;
pub use patch::*;
pub use payload::*;
pub use requests::*;
pub use run::*;
pub use status::*;
