//! All that CI runs. The checks only compute and the acceptance cases mostly wait, so they share the
//! machine.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail};

use crate::acceptance::{run_on, run_on_postgres};
use crate::programs::run;
use crate::suites::{self, Build};

pub(crate) fn all() -> Result<()> {
    timed("test", || suites::test(&[]))?;
    timed("examples", crate::examples::run_all)?;
    // Copies, since the checks build both programs again.
    let folder = tempfile::tempdir_in(crate::layers::metadata()?.target_directory)?;
    let (binary, xtask) = (folder.path().join("cheliped"), folder.path().join("xtask"));
    let built = Build::Debug.binary()?;
    std::fs::copy(&built, &binary)?;
    std::fs::copy(built.with_file_name("xtask"), &xtask)?;
    timed("cluster", || suites::processes("storm", "320", Build::Debug))?;
    timed("channels", suites::channels)?;
    std::thread::scope(|scope| {
        let checks = scope.spawn(|| {
            let check =
                |name| timed(name, || run(Command::new("nice").arg("-n19").arg(&xtask).arg(name)));
            ["lint", "features", "local-model"].into_iter().try_for_each(check)
        });
        let cases = timed("acceptance", || {
            run_on(&binary, &[])?;
            run_on(&binary, &["load/crash.mjs", "--kills", "3", "--quiet", "1", "--rpc-only"])?;
            run_on_postgres(
                &binary,
                &["cases/chat.test.mjs", "cases/agent.test.mjs", "frontends/ai-sdk.test.mjs"],
            )
        });
        checks.join().unwrap_or_else(|_| bail!("the checks could not be run")).and(cases)
    })
}

fn timed(name: &str, step: impl FnOnce() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    let result = step();
    eprintln!(
        "ci: {name} {} in {} s",
        if result.is_ok() { "passed" } else { "FAILED" },
        began.elapsed().as_secs()
    );
    result
}
