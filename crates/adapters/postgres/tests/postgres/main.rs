//! The conformance suite on a real server, and what only a server has: other nodes, outages and TLS.
//!
//! `cargo xtask test` provides the server. Without one, each test that needs it says that it is
//! skipped.
#![cfg(test)]
#![cfg(unix)]

mod batches;
mod bus;
mod copy;
mod opening;
mod outages;
mod rivals;
mod tls;
mod values;

use std::io::Write;
use std::time::Duration;

use cheliped_admission::{Commit, Run, RunState};
use cheliped_delivery::Delivery;
use cheliped_postgres::{Postgres, PostgresOptions};
use cheliped_sessions::SessionDraft;
use cheliped_store::Version;
use cheliped_testkit::conformance::{self, fixtures};
use cheliped_types::{ReplyPayload, Route, Timestamp};
use tokio_postgres::{Client, NoTls};
use xtask::postgres::{Programs, Server, TEST_URL};

/// Only ends a test that would otherwise hang.
const TIMEOUT: Duration = Duration::from_mins(1);

/// Writes past the harness, which hides what a passing test prints.
fn skip<T>(reason: &str) -> Option<T> {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let line = format!("SKIPPED, NOT PASSED: {test}: {reason}; use `cargo xtask test`\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

/// A schema that no other test uses.
struct Schema {
    url: String,
    name: String,
}

impl Schema {
    fn fresh() -> Option<Self> {
        let url = std::env::var(TEST_URL).ok();
        url.map(|url| Self::at(&url)).or_else(|| skip(&format!("{TEST_URL} is not set")))
    }

    fn at(url: &str) -> Self {
        Self { url: url.into(), name: format!("test_{:x}", i64::from(Version::fresh())) }
    }

    fn options(&self) -> PostgresOptions {
        PostgresOptions::new(&self.url).unwrap().schema(&self.name).unwrap().timeout(TIMEOUT)
    }

    async fn open(&self) -> Postgres {
        self.options().open().await.unwrap()
    }

    /// A connection of the test's own.
    async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("SET search_path = {}", self.name)).await.unwrap();
        client
    }
}

/// A server for one test alone, to stop or to set up differently.
fn own_server() -> Option<Server> {
    Schema::fresh()?;
    let programs = Programs::find().or_else(|| skip("PostgreSQL's programs are not installed"))?;
    Some(Server::start(&programs).unwrap())
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, wait).await.unwrap();
}

fn queued(session: &str, id: &str) -> Run {
    fixtures::run(session, id, RunState::queued(Timestamp::default()))
}

/// The first commit of a session.
fn opening(session: &str, run: &str, label: &str) -> Commit {
    let run = queued(session, run);
    let mut draft = SessionDraft::new(run.session.clone(), None, Timestamp::default());
    draft.entry_mut().label = Some(label.into());
    let mut commit = Commit::new(draft.into_write());
    commit.new_runs.push(run);
    commit
}

fn delivery(key: &str, chat: &str) -> Delivery {
    let route = Route::new("irc").to(chat.to_owned());
    Delivery::pending(key, route, ReplyPayload::new("hello"), Timestamp::default())
}

#[tokio::test]
async fn conforms() {
    let Some(Schema { url, .. }) = Schema::fresh() else { return };
    conformance::store(async |clock| Schema::at(&url).options().clock(clock).open().await.unwrap())
        .await;
}
