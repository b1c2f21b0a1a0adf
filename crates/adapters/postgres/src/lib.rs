//! Every store port on PostgreSQL 14 or later, for any number of nodes, and the
//! [`Bus`](cheliped_store::Bus) between them.
//!
//! Each call is one statement, which it may share with others, so a node that stops in the middle of
//! one leaves no transaction open. Leases and expiry go by the database's clock. While the
//! database is down, calls fail within seconds as
//! [`Unavailable`](cheliped_store::StoreError::Unavailable), and they work again once it is back.
//!
//! ```no_run
//! use cheliped_postgres::PostgresOptions;
//! use cheliped_store::{Blobs, Bus};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let url = "postgres://app:secret@db.example/app?sslmode=verify-full";
//! let store = PostgresOptions::new(url)?.schema("agents")?.open().await?;
//! store.put_blob("greeting", "hello".into(), None).await?;
//! store.publish("blobs", "greeting".into());
//! store.close().await;
//! # Ok(())
//! # }
//! ```

mod batch;
mod blobs;
mod bus;
mod commit;
mod database;
mod error;
mod import;
mod migrate;
mod options;
mod outbox;
mod records;
mod rows;
mod runs;
mod sessions;
mod tables;
mod tls;
mod url;

use std::fmt;
use std::sync::Arc;

use cheliped_store::Clock;

use self::batch::Batcher;
use self::bus::Relay;
use self::database::Database;
pub use self::error::{ImportError, OpenError, OptionsError};
pub use self::options::PostgresOptions;

/// An open store and its bus. Clones share it, and it closes when the last is dropped.
///
/// A call whose future is dropped may or may not take effect.
#[derive(Clone)]
pub struct Postgres {
    db: Database,
    batchers: Arc<Batchers>,
    relay: Arc<Relay>,
    schema: Arc<str>,
    clock: Option<Arc<dyn Clock>>,
}

/// The calls that every turn makes.
struct Batchers {
    snapshots: Batcher<runs::ReadSnapshot>,
    commits: Batcher<commit::Rows>,
    record_reads: Batcher<records::Read>,
    record_writes: Batcher<records::Write>,
}

impl Batchers {
    fn start(db: &Database) -> Self {
        Self {
            snapshots: Batcher::start(db),
            commits: Batcher::start(db),
            record_reads: Batcher::start(db),
            record_writes: Batcher::start(db),
        }
    }
}

impl Postgres {
    /// Opens or creates the store in the database at `url`, with the default [`PostgresOptions`].
    ///
    /// # Errors
    ///
    /// Fails as [`PostgresOptions::new`] and [`PostgresOptions::open`] do.
    pub async fn open(url: &str) -> Result<Self, OpenError> {
        PostgresOptions::new(url)?.open().await
    }

    /// Sends what is queued on the bus and gives up the connections. Later calls on any clone fail.
    pub async fn close(&self) {
        self.db.close();
        self.relay.close().await;
    }

    /// The argument of the SQL function `now_ms`.
    fn given_time(&self) -> Option<i64> {
        self.clock.as_ref().map(|clock| clock.now().as_millis())
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("schema", &self.schema).finish_non_exhaustive()
    }
}
