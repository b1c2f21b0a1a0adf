//! The black-box cases in `tests/acceptance`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use xtask::postgres::{Programs, Server};

use crate::programs::run;
use crate::suites;

/// These cases wait for minutes and need no processor, so they run beside the others.
const SLOW_CASES: &str = "cases/heartbeat.test.mjs";
/// As arguments for `tests/acceptance/run`. Those that load the machine come last.
const CASES: &[&str] = &[
    "cases/handshake.test.mjs",
    "cases/chat.test.mjs",
    "cases/agent.test.mjs",
    "cases/tools.test.mjs",
    "cases/telegram.test.mjs",
    "cases/cron.test.mjs",
    "cases/cli.test.mjs",
    "frontends/openai.test.mjs",
    "cases/devices.test.mjs",
    "cases/clients.test.mjs",
    "frontends/ai-sdk.test.mjs",
    "frontends/ag-ui.test.mjs",
    "frontends/mcp-server.test.mjs",
    "frontends/callers.test.mjs",
    "frontends/interfaces.test.mjs",
    "frontends/console.test.mjs",
    "faults/assistant.test.mjs",
    "faults/defaults.test.mjs",
    "faults/reload.test.mjs",
    "faults/reports.test.mjs",
    "faults/outage.test.mjs",
    "faults/living.test.mjs",
    "faults/input.test.mjs",
    "faults/clock.test.mjs",
    "faults/crash.test.mjs",
    "faults/disk.test.mjs",
    "faults/fairness.test.mjs",
    "faults/memory.test.mjs",
    "contracts/requests.test.mjs",
];

/// Runs `files` against `binary`, or without any, every case.
pub(crate) fn run_on(binary: &Path, files: &[&str]) -> Result<()> {
    let run_files = |files: &[&str]| {
        run(Command::new("bash").arg("tests/acceptance/run").arg(binary).args(files))
    };
    if !files.is_empty() {
        return run_files(files);
    }
    xtask::browser::obtain()?;
    // The first run installs what all need.
    let (first, rest) = CASES.split_at(1);
    run_files(first)?;
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| run_files(&[SLOW_CASES]));
        let others = run_files(rest);
        slow.join().unwrap_or_else(|_| bail!("{SLOW_CASES} could not be run")).and(others)
    })
}

/// The same on a throwaway PostgreSQL.
pub(crate) fn run_on_postgres(binary: &Path, files: &[&str]) -> Result<()> {
    let server = Server::start(&Programs::obtain()?)?;
    run_on(&suites::on_postgres(binary, &server)?, files)
}
