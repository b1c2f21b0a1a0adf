//! The suites that take more than one cargo command.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use xtask::postgres::{Programs, Server, TEST_URL};

use crate::layers::metadata;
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

#[derive(Clone, Copy)]
pub(crate) enum Build {
    /// With the tests' own selection of features, so that their build is reused.
    Debug,
    Release,
}

impl Build {
    /// Builds `cheliped`, and returns its path.
    pub(crate) fn binary(self) -> Result<PathBuf> {
        let (command, profile) = match self {
            Self::Debug => {
                ("build --locked --workspace --all-features --bins --tests --examples", "debug")
            }
            Self::Release => ("build --locked --release --bin cheliped", "release"),
        };
        run(&mut cargo(command))?;
        Ok(metadata()?.target_directory.join(profile).join("cheliped"))
    }
}

/// Each checks its own result.
pub(crate) fn examples() -> Result<()> {
    let (built, home) = (Build::Debug.binary()?.with_file_name("examples"), tempfile::tempdir()?);
    for source in fs::read_dir("crates/cheliped/examples")? {
        let source = source?.path();
        run(Command::new(built.join(source.file_stem().unwrap_or_default()))
            .env("TMPDIR", home.path()))?;
    }
    run(Command::new(built.join("downstream"))
        .args(["config", "check"])
        .env_clear()
        .env("HOME", home.path()))
}

pub(crate) fn features() -> Result<()> {
    let packages = metadata()?.packages;
    let facade = packages.into_iter().filter(|package| package.name == "cheliped");
    facade.flat_map(|package| package.features.into_keys()).try_for_each(|feature| {
        run(&mut cargo(&format!(
            "clippy --locked --package cheliped --features {feature} -- --deny warnings"
        )))
    })
}

/// The tests of `tests/processes` whose names contain `filter`. `length` is their turns or minutes.
pub(crate) fn processes(filter: &str, length: &str, build: Build) -> Result<()> {
    let binary = build.binary()?;
    let mut tests = cargo(
        "test --locked --workspace --all-features --test processes -- --ignored --nocapture --test-threads 1",
    );
    run(tests.arg(filter).env("CHELIPED_BINARY", binary).env("CHELIPED_LENGTH", length))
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
