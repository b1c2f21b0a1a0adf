//! The repository's own commands: `cargo xtask <command>`.

mod acceptance;
mod catalog;
mod ci;
mod examples;
mod fixtures;
mod hot_code;
mod layers;
mod lint;
mod programs;
mod suites;
mod workspace;

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::programs::{cargo, run};
use crate::suites::Build;
use crate::workspace::Selection;

const USAGE: &str = "\
usage: cargo xtask <command>
  test [ARG ...]          run the tests, or `cargo test ARG ...`, with a throwaway PostgreSQL
  ci                      run all that CI runs
  examples                run every crate's examples, and those of the last release
  features                check the facade with five sets of its features
  lint                    format, layers, clippy, rustdoc, oxlint, tsc and cargo-deny
  local-model             lint and test the local model, which the other commands leave out
  catalog                 write the vendors' models from the newest LiteLLM on PyPI
  schema                  write the protocol's JSON Schema
  acceptance [FILE ...]   run OpenClaw's own client against a debug build
  acceptance --postgres [FILE ...]
                          the same on a throwaway PostgreSQL
  channels                test Matrix and email against Synapse, Postfix and Dovecot; needs root
  bench [disk|growth|overload]
                          measure the disk, or a dist build on full stores or under floods
  bench tenants           time a user's list among 100,000 tenants, in a debug build
  bench soak [MINUTES]    watch its memory, tasks and file descriptors under a long load
  cluster [TURNS]         put three gateways, two workers and PostgreSQL through failures
  cluster bench           measure one, two and three gateways on PostgreSQL
  fixtures                write the fixtures that the current stored formats lack
  hot-code [BINARY]       list for the linker what an idle dist build has run; needs Valgrind
  fuzz CASES [SEED]       run every fuzz test on CASES inputs
  simulate COUNT [FIRST]  run the fault simulation on COUNT seeds";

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
            acceptance::run_on_postgres(&Build::Debug.binary()?, files)
        }
        ["acceptance", files @ ..] => acceptance::run_on(&Build::Debug.binary()?, files),
        ["ci"] => ci::all(),
        ["bench"] => ["disk", "growth", "overload"].iter().try_for_each(|name| bench(name, "")),
        ["bench", name @ ("disk" | "growth" | "overload" | "soak")] => bench(name, "20"),
        ["bench", "tenants"] => suites::processes("bench::tenants", "", Build::Debug),
        ["bench", "soak", minutes] => bench("soak", minutes),
        ["channels"] => suites::channels(),
        ["examples"] => examples::run_all(),
        ["features"] => lint::features(),
        ["cluster"] => suites::processes("storm", "2000", Build::Dist),
        ["cluster", "bench"] => suites::processes("throughput", "", Build::Dist),
        ["cluster", turns] => suites::processes("storm", turns, Build::Debug),
        ["fixtures"] => fixtures::write(),
        ["hot-code"] => hot_code::write(&hot_code::binary()?),
        ["hot-code", binary] => hot_code::write(Path::new(binary)),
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
