//! The repository's own commands: `cargo xtask <command>`.

mod fixtures;
mod layers;
mod programs;
mod suites;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use xtask::postgres::{Programs, Server};

use crate::programs::{cargo, run};
use crate::suites::Build;

const USAGE: &str = "\
usage: cargo xtask <command>
  test [ARG ...]          run all tests, or `cargo test ARG ...`, with a throwaway PostgreSQL
  examples                run every example
  features                check the facade with each of its features alone
  lint                    format, clippy, oxlint, rustdoc, cargo-deny, layers and schema drift
  schema                  write the protocol's JSON Schema
  acceptance [FILE ...]   run OpenClaw's own client against a debug build
  acceptance --postgres [FILE ...]
                          the same on a throwaway PostgreSQL
  bench [disk|growth|overload]
                          measure a release build's disk, or it on full stores, or under floods
  bench soak [MINUTES]    watch its memory, tasks and file descriptors under a long load
  cluster [TURNS]         put three gateways, two workers and PostgreSQL through failures
  cluster bench           measure one, two and three gateways on PostgreSQL
  fixtures                write the fixtures that the current stored formats lack
  fuzz COUNT [FIRST]      run every fuzz test on COUNT seeds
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
    "cases/openai.test.mjs",
    "cases/devices.test.mjs",
    "faults/defaults.test.mjs",
];

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["test", args @ ..] => suites::test(args),
        ["lint"] => lint(),
        ["schema"] => Ok(std::fs::write(SCHEMA_FILE, schema()?)?),
        ["acceptance", "--postgres", files @ ..] => {
            acceptance(files, Some(&Server::start(&Programs::obtain()?)?))
        }
        ["acceptance", files @ ..] => acceptance(files, None),
        ["bench"] => ["disk", "growth", "overload"].iter().try_for_each(|name| bench(name, "")),
        ["bench", name @ ("disk" | "growth" | "overload" | "soak")] => bench(name, "20"),
        ["bench", "soak", minutes] => bench("soak", minutes),
        ["examples"] => suites::examples(),
        ["features"] => suites::features(),
        ["cluster"] => suites::processes("storm", "2000", Build::Release),
        ["cluster", "bench"] => suites::processes("throughput", "", Build::Release),
        ["cluster", turns] => suites::processes("storm", turns, Build::Debug),
        ["fixtures"] => fixtures::write(),
        ["fuzz", count] => seeded("fuzz::", count, "0"),
        ["fuzz", count, first] => seeded("fuzz::", count, first),
        ["simulate", count] => seeded("simulation::seeds", count, "0"),
        ["simulate", count, first] => seeded("simulation::seeds", count, first),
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

fn bench(name: &str, length: &str) -> Result<()> {
    suites::processes(&format!("bench::{name}"), length, Build::Release)
}

fn schema() -> Result<String> {
    let mut schema = cheliped_protocol::wire::schema().to_value();
    schema.sort_all_objects();
    Ok(serde_json::to_string_pretty(&schema)? + "\n")
}

fn acceptance(files: &[&str], postgres: Option<&Server>) -> Result<()> {
    let files = if files.is_empty() { CASES } else { files };
    let mut binary = Build::Debug.binary()?;
    if let Some(server) = postgres {
        binary = suites::on_postgres(&binary, server)?;
    }
    run(Command::new("bash").arg("tests/acceptance/run").arg(&binary).args(files))
}

/// The tests of `tests/e2e` whose names contain `filter`, on `count` seeds.
fn seeded(filter: &str, count: &str, first: &str) -> Result<()> {
    let [count, first] = [count, first].map(|number| number.parse::<u64>().context(USAGE));
    let first = first?;
    let seeds = format!("{first}..{}", first.saturating_add(count?));
    let mut tests = cargo("test --locked --workspace --all-features --test e2e -- --nocapture");
    run(tests.arg(filter).env("CHELIPED_SEEDS", seeds))
}
