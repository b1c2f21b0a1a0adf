//! What every implementation of a port must do. A suite panics at the first difference.
//!
//! The store suites call `open` once for each case. It must return an empty store that tells the
//! time by the clock that it is given.

use std::sync::Arc;

use cheliped_admission::RunStore;
use cheliped_store::{Blobs, Clock, Records};

/// Declares a suite that runs each of its cases on a fresh store.
macro_rules! suite {
    ($(#[$doc:meta])* $name:ident for $port:ident: $($case:ident),* $(,)?) => {
        $(#[$doc])*
        pub async fn $name<S: $port>(mut open: impl AsyncFnMut(std::sync::Arc<dyn cheliped_store::Clock>) -> S) {$(
            let clock = std::sync::Arc::new(crate::TestClock::default());
            $case(&open(clock.clone()).await, &clock).await;
        )*}
    };
}

mod channel;
pub mod fixtures;
mod outbox;
mod records;
mod runs;
mod sessions;
mod streams;

pub use channel::{Platform, Trouble, channel};
pub use outbox::outbox;
pub use records::{blobs, records};
pub use runs::runs;
pub use sessions::sessions;
pub use streams::{StreamFormat, streams};

/// Checks every port that a gateway needs of its store.
pub async fn store<S: RunStore + Records + Blobs>(mut open: impl AsyncFnMut(Arc<dyn Clock>) -> S) {
    records(&mut open).await;
    blobs(&mut open).await;
    sessions(&mut open).await;
    outbox(&mut open).await;
    runs(&mut open).await;
}
