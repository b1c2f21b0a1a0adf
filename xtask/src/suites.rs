//! The suites that need a PostgreSQL server.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xtask::postgres::{Programs, Server, TEST_URL};

use crate::programs::{cargo, run};

/// `cargo xtask test`, with further arguments for cargo in place of the whole workspace.
pub(crate) fn test(args: &[&str]) -> Result<()> {
    let mut tests = cargo("test --locked");
    tests.args(if args.is_empty() { &["--workspace", "--all-features"] } else { args });
    match Programs::obtain().and_then(|programs| Server::start(&programs)) {
        Ok(server) => run(tests.env(TEST_URL, server.url())),
        Err(error) if std::env::var_os("CI").is_some_and(|value| !value.is_empty()) => {
            Err(error.context("CI must test PostgreSQL, and there is no server"))
        }
        Err(error) => {
            let warn = || eprintln!("\n*** WARNING: POSTGRESQL IS NOT TESTED ***\n{error:#}\n");
            warn();
            let result = run(tests.env_remove(TEST_URL));
            warn();
            result
        }
    }
}

/// One test of `tests/cluster`. Only the benchmark needs a release build.
pub(crate) fn cluster(test: &str, turns: &str) -> Result<()> {
    let (build, profile) = match test {
        "throughput" => ("build --locked --release --bin cheliped", "release"),
        _ => ("build --locked --workspace --all-features --bins --tests", "debug"),
    };
    run(&mut cargo(build))?;
    let binary = crate::layers::metadata()?.target_directory.join(profile).join("cheliped");
    let mut tests =
        cargo("test --locked --workspace --all-features --test cluster -- --ignored --nocapture");
    run(tests.arg(test).env("CHELIPED_BINARY", binary).env("CHELIPED_TURNS", turns))
}

/// Writes a script that runs `binary` on `server`, and returns its path.
///
/// The acceptance harness passes on no environment, and runs in a network namespace of its own. It
/// gives each gateway a fresh folder around the state folder, whose name serves as the schema.
pub(crate) fn on_postgres(binary: &Path, server: &Server) -> Result<PathBuf> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let script = format!(
        "#!/bin/sh\n\
         folder=${{CHELIPED_STATE_DIR%/*}}\n\
         export CHELIPED_DATABASE_URL={} CHELIPED_DATABASE_SCHEMA=\"${{folder##*/}}\"\n\
         exec {} \"$@\"\n",
        quoted(&server.socket_url()),
        quoted(&binary.to_string_lossy()),
    );
    let path = server.folder().join("cheliped");
    fs::write(&path, script)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
    Ok(path)
}
