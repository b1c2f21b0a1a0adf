//! Counts what models have been paid, and enforces the caps on it. The crate needs only a
//! [`Records`](cheliped_store::Records) store.
//!
//! Under a cap, each model call is reserved and settled in the store, so that neither parallel runs
//! nor a crash can overspend. Without one, usage is only counted, and is saved every few seconds so
//! that it costs a turn no commit.
//!
//! ```
//! use std::sync::Arc;
//! use cheliped_budget::{Budgets, Meter, Policy, Spender};
//! use cheliped_store::{MemoryRecords, SystemClock};
//! use cheliped_types::{Lease, RunKey, Usage};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), cheliped_store::StoreError> {
//! let policy = Arc::new(Policy::new(Budgets::new(), jiff::tz::TimeZone::UTC));
//! let meter = Meter::new(policy.clone(), Arc::new(MemoryRecords::default()), Arc::new(SystemClock));
//! let lease = Lease::new(RunKey::new("app", "1"), 1_u64);
//! let reservation = meter.reservation(policy, &lease, &Default::default(), None);
//! reservation.settle(1, Usage::new(900_u64, 100_u64), || ()).await?;
//! assert_eq!(meter.spending(&Spender::Everyone).await?.total.total(), 1000);
//! # Ok(())
//! # }
//! ```

mod account;
mod config;
mod meter;

pub use account::Spending;
pub use config::{BudgetError, Budgets, Cap, Caps, Policy, Spender};
pub use meter::{Meter, Reservation};
