//! Stores that earlier releases wrote, which this one must open whole and carry on from.
//!
//! [`story`] fills a store, [`stored`] reads it back, and [`resumed`] starts a gateway on it.
//! [`app::fixture`] does all three for a tenant's data.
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

use cheliped::Gateway;
use cheliped::gateway::Store;
use cheliped::protocol::Timestamp;
use cheliped_testkit::TestClock;

use crate::app;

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

/// What a fixture holds.
#[derive(Clone, Copy)]
enum Story {
    Assistant,
    Tenant,
}

impl Story {
    /// Each story with each format up to `newest` that could hold it.
    fn up_to(newest: u32) -> impl Iterator<Item = (Self, u32)> {
        let assistant = (1..=newest).map(|format| (Self::Assistant, format));
        assistant.chain((2..=newest).map(|format| (Self::Tenant, format)))
    }

    fn stem(self, format: u32) -> String {
        match self {
            Self::Assistant => format.to_string(),
            Self::Tenant => format!("tenant-{format}"),
        }
    }

    /// Returns the gateway, still at work.
    async fn play(self, store: Arc<dyn Store>, clock: Arc<TestClock>) -> Gateway {
        match self {
            Self::Assistant => story::play(store, clock).await.gateway,
            Self::Tenant => app::fixture::play(store, clock).await,
        }
    }

    async fn check(self, store: Arc<dyn Store>, clock: Arc<TestClock>) {
        match self {
            Self::Assistant => {
                stored::check(&store).await;
                clock.advance(DOWNTIME);
                resumed::check(store, clock).await;
            }
            Self::Tenant => {
                clock.advance(DOWNTIME);
                app::fixture::check(store, clock).await;
            }
        }
    }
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
    let formats = (sqlite::current().await, postgres::current().await);
    let missing = |name: String| Some(fixture(&name)).filter(|path| !path.exists());
    let mut written = 0;
    for story in [Story::Assistant, Story::Tenant] {
        if let Some(path) = missing(sqlite::name(story, formats.0)) {
            std::fs::write(path, sqlite::write(story).await).unwrap();
            written += 1;
        }
        if let Some(path) = missing(postgres::name(story, formats.1)) {
            std::fs::write(path, postgres::write(story).await).unwrap();
            written += 1;
        }
    }
    assert!(written > 0, "the current formats have their fixtures");
}
