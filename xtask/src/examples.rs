//! The examples of every crate, and those of the last release. Each checks its own result.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::programs::run;
use crate::suites::Build;
use crate::workspace::{LOCAL_MODEL_FEATURE, LOCAL_MODEL_PACKAGE, members};

/// The checksum of each example of the last release, and where that example is today.
const RELEASED: &str = "tests/examples/released.sha256";

pub(crate) fn run_all() -> Result<()> {
    run(Command::new("sha256sum").args(["--check", "--quiet", RELEASED])).with_context(|| {
        format!("keep the released example in tests/examples, and point {RELEASED} at it")
    })?;
    let names = names()?;
    let folder = Build::Debug.binary()?.with_file_name("examples");
    for name in names {
        let home = tempfile::tempdir()?;
        let mut example = Command::new(folder.join(&name));
        // A downstream binary is the whole `cheliped` command.
        if name.ends_with("downstream") {
            example.args(["config", "check"]).env_clear().env("HOME", home.path());
        }
        run(example.env("TMPDIR", home.path()))?;
    }
    Ok(())
}

fn names() -> Result<BTreeSet<String>> {
    let members = members()?.into_iter().filter(|member| member.name != LOCAL_MODEL_PACKAGE);
    let examples = members.flat_map(|member| member.targets).filter(|target| {
        target.is("example") && !target.required_features.iter().any(|it| it == LOCAL_MODEL_FEATURE)
    });
    let mut names = BTreeSet::new();
    for example in examples {
        // Cargo writes all examples to one folder.
        ensure!(names.insert(example.name.clone()), "two examples are named {}", example.name);
    }
    Ok(names)
}
