//! The suites that take more than one cargo command.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use xtask::postgres::{Programs, Server, TEST_URL};

use crate::layers::metadata;
use crate::programs::{cargo, quoted, run, write_script};
use crate::workspace::{LOCAL_MODEL_PACKAGE, Selection, local_model_users, members};

/// `cargo xtask test`, with further arguments for cargo in place of the whole workspace.
pub(crate) fn test(args: &[&str]) -> Result<()> {
    let mut tests = if args.is_empty() {
        Selection::Main.cargo("test --no-fail-fast")?
    } else {
        cargo("test --locked")
    };
    tests.args(args);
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

/// Lints and tests the local model, and the code behind the feature `local-model`.
pub(crate) fn local_model() -> Result<()> {
    let users = local_model_users()?;
    let mut own_tests = Vec::new();
    let mut users_tests = Vec::new();
    for member in members()? {
        let is_own = member.name == LOCAL_MODEL_PACKAGE;
        for target in member.targets.iter().filter(|target| target.test) {
            if target.is("test") && is_own {
                own_tests.push(format!("--test={}", target.name));
            } else if target.is("test") && users.contains(&member.name) {
                users_tests.push(format!("--test={}", target.name));
            } else if target.is("lib") && is_own {
                own_tests.push("--lib".into());
            }
        }
    }

    let integration_tests = own_tests.iter().chain(&users_tests).filter(|flag| *flag != "--lib");
    let mut clippy = Selection::LocalModel.cargo("clippy --lib --bins --example ask")?;
    run(clippy.args(integration_tests).args(["--", "--deny", "warnings"]))?;
    crate::lint::rustdoc(Selection::LocalModel)?;
    run(Selection::LocalModel.cargo("test")?.args(own_tests))?;
    run(Selection::LocalModel.cargo("test local_model")?.args(users_tests))?;
    run(&mut Selection::LocalModel.cargo("test --doc")?)
}

#[derive(Clone, Copy)]
pub(crate) enum Build {
    /// With the tests' own selection of features, so that their build is reused.
    Debug,
    /// Fully optimized, as for every published figure.
    Dist,
}

impl Build {
    /// Builds `cheliped`, and returns its path.
    pub(crate) fn binary(self) -> Result<PathBuf> {
        let (mut command, folder) = match self {
            // `--examples` brings in the dev-dependencies, and with them the tests' features.
            Self::Debug => (Selection::Main.cargo("build --bins --examples")?, "debug"),
            Self::Dist => (cargo("build --locked --profile dist --package cheliped-cli"), "dist"),
        };
        run(&mut command)?;
        Ok(metadata()?.target_directory.join(folder).join("cheliped"))
    }
}

/// The tests of `tests/processes` whose names contain `filter`. `length` is their turns or minutes.
pub(crate) fn processes(filter: &str, length: &str, build: Build) -> Result<()> {
    let binary = build.binary()?;
    let mut tests =
        Selection::Main.cargo("test --test processes -- --ignored --nocapture --test-threads 1")?;
    run(tests.arg(filter).env("CHELIPED_BINARY", binary).env("CHELIPED_LENGTH", length))
}

/// Tests Matrix and email against real servers, which are installed first if they are missing.
pub(crate) fn channels() -> Result<()> {
    let synapse = std::thread::spawn(xtask::synapse::obtain);
    xtask::mail::obtain()?;
    synapse.join().map_err(|_| anyhow!("the installation of Synapse panicked"))??;
    processes("channels::", "", Build::Debug)
}

/// Writes a script that runs `binary` on `server`, and returns its path.
///
/// The acceptance harness passes on no environment, and runs in a network namespace of its own. It
/// gives each gateway a fresh folder around the state folder, whose name serves as the schema.
pub(crate) fn on_postgres(binary: &Path, server: &Server) -> Result<PathBuf> {
    let script = format!(
        "folder=${{CHELIPED_STATE_DIR%/*}}\n\
         export CHELIPED_DATABASE_URL={} CHELIPED_DATABASE_SCHEMA=\"${{folder##*/}}\"\n\
         exec {} \"$@\"",
        quoted(&server.socket_url()),
        quoted(&binary.to_string_lossy()),
    );
    let path = server.folder().join("cheliped");
    write_script(&path, &script)?;
    Ok(path)
}
