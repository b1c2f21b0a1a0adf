//! Stores that earlier releases wrote, which this one must open whole and carry on from.
//!
//! [`story`] fills a store, [`stored`] reads it back, and [`resumed`] starts a gateway on it.
#![cfg(unix)]

mod device;
mod erased;
mod postgres;
mod resumed;
mod rig;
mod sqlite;
mod stored;
mod story;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cheliped::gateway::Store;
use cheliped::protocol::Timestamp;
use cheliped_testkit::TestClock;

/// When the story of every fixture begins.
const START: Timestamp = Timestamp::from_millis(1_767_268_800_000);
/// By then the story is over and its leases have run out, but nothing else has expired.
const DOWNTIME: Duration = Duration::from_mins(10);

fn clock() -> Arc<TestClock> {
    Arc::new(TestClock::at(START))
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/formats/fixtures").join(name)
}

fn read(name: &str) -> Vec<u8> {
    let missing = |error| panic!("{name}: {error}; a new format needs `cargo xtask fixtures`");
    std::fs::read(fixture(name)).unwrap_or_else(missing)
}

async fn check(store: Arc<dyn Store>, clock: Arc<TestClock>) {
    stored::check(&store).await;
    clock.advance(DOWNTIME);
    resumed::check(store, clock).await;
}

/// Polls, since time cannot be paused while a real database is at work.
pub(crate) async fn until<T>(what: &str, mut found: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match found().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    let found = tokio::time::timeout(Duration::from_mins(1), poll).await;
    found.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

#[tokio::test]
#[ignore = "writes into the source tree: run `cargo xtask fixtures`"]
async fn write_fixtures() {
    let mut names = [sqlite::current().await, postgres::current().await].map(Some);
    for name in &mut names {
        name.take_if(|name| fixture(name).exists());
    }
    let [sqlite, postgres] = names;
    assert!(sqlite.is_some() || postgres.is_some(), "the current formats have their fixtures");
    std::fs::create_dir_all(fixture("")).unwrap();
    if let Some(name) = sqlite {
        std::fs::write(fixture(&name), sqlite::write().await).unwrap();
    }
    if let Some(name) = postgres {
        std::fs::write(fixture(&name), postgres::write().await).unwrap();
    }
}
