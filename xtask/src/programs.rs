//! The programs that the commands run. Those that a Rust toolchain lacks are fetched on first use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    let line = words.join(" ");
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Makes a program of these shell commands.
pub(crate) fn write_script(path: &Path, commands: &str) -> Result<()> {
    fs::write(path, format!("#!/bin/sh\n{commands}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o700))?)
}

/// `text` as one word of a shell command.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(crate) fn cargo(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    let is_ours =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_ours)
    {
        command.env_remove(name);
    }
    command.args(args.split(' '));
    command
}

pub(crate) fn oxlint() -> Command {
    let mut command = Command::new("npx");
    command.args(["--yes", "oxlint@1.99.0"]);
    command
}

pub(crate) fn tsc() -> Command {
    let mut command = Command::new("npx");
    command.args(["--yes", "--package", "typescript@5.9.3", "tsc"]);
    command
}

/// From the `PATH`, else conda-forge's build, else from source, which takes several minutes.
pub(crate) fn cargo_deny() -> Result<Command> {
    let works = |program: &str| {
        Command::new(program)
            .arg("--version")
            .stdout(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    if works("cargo-deny") {
        return Ok(Command::new("cargo-deny"));
    }
    let prefix = crate::layers::metadata()?.target_directory.join("tools/cargo-deny");
    let program = prefix.join("bin/cargo-deny");
    if !program.exists() {
        if works("micromamba") {
            run(Command::new("micromamba")
                .args(["create", "-y", "-q", "-c", "conda-forge", "cargo-deny", "-p"])
                .arg(&prefix))?;
        } else {
            run(cargo("install --locked cargo-deny --root").arg(&prefix))?;
        }
    }
    Ok(Command::new(program))
}
