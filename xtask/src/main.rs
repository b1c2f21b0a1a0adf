//! The repository's own commands: `cargo xtask <command>`.

mod layers;
mod programs;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::programs::{cargo, run};

const USAGE: &str = "\
usage: cargo xtask <command>
  test                    run all tests
  lint                    format, clippy, oxlint, rustdoc, cargo-deny, layers and schema drift
  schema                  write the protocol's JSON Schema
  acceptance [FILE ...]   run OpenClaw's own client against a debug build
  simulate COUNT [FIRST]  run the fault simulation on COUNT seeds";

const SCHEMA_FILE: &str = "docs/protocol.schema.json";
/// As arguments for `tests/acceptance/run`.
const CASES: &[&str] = &[
    "cases/handshake.test.mjs",
    "cases/chat.test.mjs",
    "cases/agent.test.mjs",
    "cases/tools.test.mjs",
    "cases/telegram.test.mjs",
    "cases/cron.test.mjs",
    "cases/heartbeat.test.mjs",
    "cases/cli.test.mjs",
];

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["test"] => run(&mut cargo("test --locked --workspace --all-features")),
        ["lint"] => lint(),
        ["schema"] => Ok(std::fs::write(SCHEMA_FILE, schema()?)?),
        ["acceptance"] => acceptance(&[CASES]),
        ["acceptance", files @ ..] => acceptance(&[files]),
        ["simulate", count] => simulate(count, "0"),
        ["simulate", count, first] => simulate(count, first),
        _ => bail!(USAGE),
    }
}

fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    layers::check()?;
    let written = std::fs::read_to_string(SCHEMA_FILE).unwrap_or_default();
    ensure!(written == schema()?, "{SCHEMA_FILE} is out of date: run `cargo xtask schema`");
    run(&mut cargo("clippy --locked --workspace --all-targets --all-features -- --deny warnings"))?;
    run(&mut cargo("clippy --locked --package cheliped -- --deny warnings"))?;
    run(cargo("doc --locked --workspace --all-features --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings"))?;
    run(programs::oxlint().args(["--deny-warnings", "tests"]))?;
    run(programs::cargo_deny()?.args(["--all-features", "check", "bans", "licenses", "sources"]))
}

fn schema() -> Result<String> {
    let mut schema = cheliped_protocol::wire::schema().to_value();
    schema.sort_all_objects();
    Ok(serde_json::to_string_pretty(&schema)? + "\n")
}

fn acceptance(runs: &[&[&str]]) -> Result<()> {
    // With the tests' own selection of features, so that their build is reused.
    run(&mut cargo("build --locked --workspace --all-features --bins --tests"))?;
    let binary = layers::metadata()?.target_directory.join("debug/cheliped");
    runs.iter().try_for_each(|args| {
        run(Command::new("bash").arg("tests/acceptance/run").arg(&binary).args(*args))
    })
}

fn simulate(count: &str, first: &str) -> Result<()> {
    let [count, first] = [count, first].map(|number| number.parse::<u64>().context(USAGE));
    let first = first?;
    let seeds = format!("{first}..{}", first.saturating_add(count?));
    run(cargo(
        "test --locked --workspace --all-features --test e2e simulation::seeds -- --nocapture",
    )
    .env("CHELIPED_SEEDS", seeds))
}
