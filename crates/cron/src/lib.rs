//! Durable scheduled jobs. A [`Scheduler`] keeps them in any [`Records`](cheliped_store::Records)
//! and hands each slot that falls due to a [`JobRunner`], which may be a closure.
//!
//! A slot is claimed in the store before it runs, and a job's due time moves on only together with
//! a record of what became of the slot. After a crash the same [`Slot`] is offered again, so a
//! runner that treats [`Slot::run_id`] as an idempotency key does its work once. Any number of
//! schedulers may share a store. With [`typed_runner`], a job carries a value of your own type.
//!
//! ```
//! use std::sync::Arc;
//! use cheliped_cron::{CronAddParams, CronExpression, CronRunParams, CronSystemEvent};
//! use cheliped_cron::{Report, Scheduler, Slot};
//! use cheliped_store::MemoryRecords;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), cheliped_cron::CronError> {
//! let (sender, mut ran) = tokio::sync::mpsc::channel(1);
//! let scheduler = Scheduler::builder(Arc::new(MemoryRecords::default()), move |slot: Slot| {
//!     let sender = sender.clone();
//!     async move {
//!         let _ = sender.send(slot.job.name).await;
//!         Report::ok()
//!     }
//! })
//! .start();
//!
//! let weekdays = CronExpression::new("0 9 * * MON-FRI").tz("Europe/Oslo");
//! let job = CronAddParams::new("backup", weekdays, CronSystemEvent::new("Back up the photos"));
//! let job = scheduler.add(job).await?;
//!
//! scheduler.run(CronRunParams::new(job.id)).await?; // Now, as well as at nine.
//! assert_eq!(ran.recv().await.as_deref(), Some("backup"));
//! # Ok(())
//! # }
//! ```

#[macro_use]
extern crate cheliped_types;

mod adopt;
mod alerts;
mod api;
mod config;
mod define;
mod engine;
mod error;
mod ports;
pub mod schedule;
mod scheduler;
mod setback;
mod settings;
mod settle;
mod storage;
mod typed;
pub mod wording;

pub use adopt::AdoptedJob;
pub use api::*;
pub use config::{AlertConfig, CronConfig, Retention, SsrfPolicy};
pub use error::CronError;
pub use ports::{Alert, AlertKind, Authority, JobRunner, Report, Slot, WebhookError, Webhooks};
pub use scheduler::{LoggedRun, Scheduler, SchedulerBuilder};
pub use settings::SchedulerSettings;
pub use typed::typed_runner;
