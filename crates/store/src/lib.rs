//! What every layer's storage shares: small durable [`Records`], [`Blobs`], a lossy [`Bus`] and a
//! [`Clock`], each with an implementation in memory.
//!
//! Every store in Cheliped is written to in the same way: read a value with its [`Version`],
//! decide, and write on condition that the version still stands.
//!
//! ```
//! use std::sync::Arc;
//! use cheliped_store::{MemoryRecords, StoreError, Table};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), StoreError> {
//! let visits = Table::<u32>::new(Arc::new(MemoryRecords::default()), "visits");
//! for _ in 0..2 {
//!     visits.update("home", |count| *count.get_or_insert(0) += 1).await?;
//! }
//! assert_eq!(visits.get("home").await?, Some(2));
//! # Ok(())
//! # }
//! ```

mod blobs;
mod bus;
mod clock;
pub mod digest;
mod dump;
mod error;
mod lease;
mod records;
mod stopwatch;
mod table;
mod version;

pub use blobs::{Blobs, MemoryBlobs};
pub use bus::{Bus, MemoryBus};
pub use clock::{Clock, Jump, Reading, SystemClock, setback};
pub use dump::{Counts, Dump, Item, ItemKind};
pub use error::{BoxError, StoreError, Unique, WriteError};
pub use lease::{LeaseEnd, LeaseTerm, Renewal, hold_lease};
pub use records::{MemoryRecords, RecordQuery, RecordWrite, Records};
pub use stopwatch::Stopwatch;
pub use table::Table;
pub use version::{MAX_CONFLICTS, Version, Versioned};
