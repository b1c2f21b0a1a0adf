//! `cron.*` and the `cron` event: scheduled jobs.

mod delivery;
mod job;
mod methods;
mod patch;
mod payload;
mod run;

pub use delivery::*;
pub use job::*;
pub use methods::*;
pub use patch::*;
pub use payload::*;
pub use run::*;
