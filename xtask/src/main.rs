//! The repository's own commands: `cargo xtask <command>`.

mod catalog;
mod examples;
mod fixtures;
mod layers;
mod lint;
mod programs;
mod suites;
mod workspace;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use xtask::postgres::{Programs, Server};

use crate::programs::{cargo, run};
use crate::suites::Build;
use crate::workspace::Selection;

const USAGE: &str = "\
usage: cargo xtask <command>
  test [ARG ...]          run the tests, or `cargo test ARG ...`, with a throwaway PostgreSQL
  examples                run every crate's examples, and those of the last release
  features                check the facade with five sets of its features
  lint                    format, layers, clippy, rustdoc, oxlint and cargo-deny
  local-model             lint and test the local model, which the other commands leave out
  catalog                 write the vendors' models from the newest LiteLLM on PyPI
  schema                  write the protocol's JSON Schema
  acceptance [FILE ...]   run OpenClaw's own client against a debug build
  acceptance --postgres [FILE ...]
                          the same on a throwaway PostgreSQL
  channels                test Matrix and email against Synapse, Postfix and Dovecot; needs root
  bench [disk|growth|overload]
                          measure the disk, or a dist build on full stores or under floods
  bench soak [MINUTES]    watch its memory, tasks and file descriptors under a long load
  cluster [TURNS]         put three gateways, two workers and PostgreSQL through failures
  cluster bench           measure one, two and three gateways on PostgreSQL
  fixtures                write the fixtures that the current stored formats lack
  fuzz CASES [SEED]       run every fuzz test on CASES inputs
  simulate COUNT [FIRST]  run the fault simulation on COUNT seeds";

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
    "cases/openai.test.mjs",
    "cases/devices.test.mjs",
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

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["test", args @ ..] => suites::test(args),
        ["lint"] => lint::all(),
        ["local-model"] => suites::local_model(),
        ["catalog"] => catalog::write(),
        ["schema"] => run(&mut cargo(
            "test --locked --package cheliped-protocol --features cron --test protocol -- --ignored write_schema",
        )),
        ["acceptance", "--postgres", files @ ..] => {
            acceptance(files, Some(&Server::start(&Programs::obtain()?)?))
        }
        ["acceptance", files @ ..] => acceptance(files, None),
        ["bench"] => ["disk", "growth", "overload"].iter().try_for_each(|name| bench(name, "")),
        ["bench", name @ ("disk" | "growth" | "overload" | "soak")] => bench(name, "20"),
        ["bench", "soak", minutes] => bench("soak", minutes),
        ["channels"] => suites::channels(),
        ["examples"] => examples::run_all(),
        ["features"] => lint::features(),
        ["cluster"] => suites::processes("storm", "2000", Build::Dist),
        ["cluster", "bench"] => suites::processes("throughput", "", Build::Dist),
        ["cluster", turns] => suites::processes("storm", turns, Build::Debug),
        ["fixtures"] => fixtures::write(),
        ["fuzz", cases] => fuzz(cases, "0"),
        ["fuzz", cases, seed] => fuzz(cases, seed),
        ["simulate", count] => simulate(count, "0"),
        ["simulate", count, first] => simulate(count, first),
        _ => bail!(USAGE),
    }
}

fn bench(name: &str, length: &str) -> Result<()> {
    suites::processes(&format!("bench::{name}"), length, Build::Dist)
}

fn acceptance(files: &[&str], postgres: Option<&Server>) -> Result<()> {
    let mut binary = Build::Debug.binary()?;
    if let Some(server) = postgres {
        binary = suites::on_postgres(&binary, server)?;
    }
    let run_files = |files: &[&str]| {
        run(Command::new("bash").arg("tests/acceptance/run").arg(&binary).args(files))
    };
    if !files.is_empty() {
        return run_files(files);
    }
    // The first run installs what all need.
    let (first, rest) = CASES.split_at(1);
    run_files(first)?;
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| run_files(&[SLOW_CASES]));
        let others = run_files(rest);
        slow.join().unwrap_or_else(|_| bail!("{SLOW_CASES} could not be run")).and(others)
    })
}

/// The tests in every crate's module `fuzz`.
fn fuzz(cases: &str, seed: &str) -> Result<()> {
    // proptest only warns of a value that it cannot read.
    cases.parse::<u32>().and(seed.parse::<u64>()).context(USAGE)?;
    let mut tests = Selection::Main.cargo("test --tests --no-fail-fast fuzz::")?;
    run(tests.env("PROPTEST_CASES", cases).env("PROPTEST_RNG_SEED", seed))
}

fn simulate(count: &str, first: &str) -> Result<()> {
    let count = count.parse::<u64>().context(USAGE)?;
    let first = first.parse::<u64>().context(USAGE)?;
    let mut tests = Selection::Main.cargo("test --test e2e -- --nocapture simulation::seeds")?;
    run(tests.env("CHELIPED_SEEDS", format!("{first}..{}", first.saturating_add(count))))
}
