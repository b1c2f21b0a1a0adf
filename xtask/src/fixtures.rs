//! The fixtures of stored formats.

use anyhow::Result;
use xtask::postgres::{Programs, Server, TEST_URL};

use crate::programs::run;
use crate::workspace::Selection;

/// Writes the fixtures that the current formats lack.
pub(crate) fn write() -> Result<()> {
    let server = Server::start(&Programs::obtain()?)?;
    let mut tests = Selection::Main.cargo("test --test e2e -- --ignored")?;
    run(tests.arg("formats::write_fixtures").env(TEST_URL, server.url()))
}
