//! The checks that run no test.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::programs::{self, cargo, run};
use crate::workspace::{Selection, members};

/// Sets of the facade's features, which part those that code joins with `cfg`: the gateway's `cron`
/// and `server`, a channel and `cron`, and `config` and `import`.
const FEATURE_SETS: [&str; 5] = [
    "",
    "openai,providers,sqlite",
    "ai-sdk,cron,matrix,postgres,telegram",
    "discord,mcp,remote,runtimes,server,shell,slack,tools,webhook",
    "config",
];

pub(crate) fn all() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    crate::layers::check()?;
    no_unit_test_is_skipped()?;
    // `--all-targets` would check each library once more, as a benchmark.
    run(&mut Selection::Main.cargo("clippy --lib --bins --tests --examples -- --deny warnings")?)?;
    rustdoc(Selection::Main)?;
    run(programs::oxlint().args(["--deny-warnings", "tests", "crates/console/assets"]))?;
    run(programs::tsc().args(["--project", "crates/console/jsconfig.json"]))?;
    run(programs::cargo_deny()?.args(["--all-features", "check", "bans", "licenses", "sources"]))
}

pub(crate) fn rustdoc(selection: Selection) -> Result<()> {
    // With an example cargo counts the dev-dependencies in, and so reuses what clippy has checked.
    let mut doc = selection.cargo("doc --no-deps --lib --example downstream")?;
    run(doc.env("RUSTDOCFLAGS", "--deny warnings"))
}

/// A library without unit tests has `test = false`, which saves compiling it a second time.
fn no_unit_test_is_skipped() -> Result<()> {
    for member in members()? {
        for library in member.targets.iter().filter(|target| target.is("lib") && !target.test) {
            let source = library.src_path.parent().filter(|folder| folder.ends_with("src"));
            ensure!(
                !source.map_or(Ok(false), has_tests)?,
                "{} has unit tests: remove `test = false` from its `[lib]`",
                member.name
            );
        }
    }
    Ok(())
}

fn has_tests(path: &Path) -> Result<bool> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            if has_tests(&entry?.path())? {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    let is_test = |line: &str| ["#[test]", "#[tokio::test"].iter().any(|it| line.starts_with(it));
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    Ok(is_rust && fs::read_to_string(path)?.lines().map(str::trim_start).any(is_test))
}

/// Checks that the facade compiles without a warning with each of [`FEATURE_SETS`].
pub(crate) fn features() -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        message: Option<Diagnostic>,
    }
    #[derive(Deserialize)]
    struct Diagnostic {
        rendered: String,
    }

    for features in FEATURE_SETS {
        eprintln!("$ cargo check --package cheliped --features '{features}'");
        // Denying warnings through `RUSTFLAGS` would check every dependency again.
        let mut check = cargo("check --locked --package cheliped --message-format json --features");
        let output = check.arg(features).stderr(Stdio::inherit()).output()?;
        let mut diagnostics = String::new();
        for line in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Line>() {
            diagnostics.extend(line?.message.map(|message| message.rendered));
        }
        ensure!(
            output.status.success() && diagnostics.is_empty(),
            "the facade has errors or warnings with the features '{features}':\n{diagnostics}"
        );
    }
    Ok(())
}
