//! The linker script that keeps together the functions which every gateway runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::acceptance::run_on;
use crate::layers::metadata;
use crate::programs::{cargo, quoted, run, write_script};

const SCRIPT: &str = "crates/cli/hot-code.ld";

/// Builds the `dist` binary with its symbols, and returns its path.
pub(crate) fn binary() -> Result<PathBuf> {
    run(&mut cargo(
        "rustc --locked --profile dist --package cheliped-cli --bin cheliped -- -C strip=none",
    ))?;
    Ok(metadata()?.target_directory.join("dist/cheliped"))
}

/// Has `binary` take a turn under Valgrind, and writes the script for the functions that ran.
pub(crate) fn write(binary: &Path) -> Result<()> {
    let (binary, folder) = (binary.canonicalize()?, tempfile::tempdir()?);
    let (traced, profile) = (folder.path().join("cheliped"), folder.path().join("profile"));
    let command = format!(
        "exec valgrind --tool=callgrind --demangle=no --show-below-main=yes --compress-strings=no \
         --separate-recs=1 --callgrind-out-file={} {} \"$@\"",
        quoted(&profile.to_string_lossy()),
        quoted(&binary.to_string_lossy()),
    );
    write_script(&traced, &command)?;
    run_on(&traced, &["load/one-turn.mjs"])?;

    let patterns = patterns(&fs::read_to_string(profile)?, &binary);
    ensure!(!patterns.is_empty(), "{} has no symbols", binary.display());
    let lines: Vec<_> = patterns.iter().map(|pattern| format!(".text.{pattern}")).collect();
    let script = format!(
        "/* Written by `cargo xtask hot-code`. */\n\
         SECTIONS {{ .text.hot : {{ *(\n{}\n) *(.text.unlikely.*) }} }} INSERT BEFORE .text;\n",
        lines.join("\n"),
    );
    Ok(fs::write(SCRIPT, script)?)
}

/// The functions of `binary` in a Callgrind profile.
fn patterns(profile: &str, binary: &Path) -> BTreeSet<String> {
    let (mut patterns, mut is_own) = (BTreeSet::new(), false);
    for line in profile.lines() {
        match line.split_once('=') {
            // Valgrind names no object for the section that the last script has made.
            Some(("ob", object)) => is_own = object == "???" || Path::new(object) == binary,
            // A function without a symbol goes by its address.
            Some(("fn", name)) if is_own && !name.starts_with("0x") => {
                patterns.insert(pattern(name));
            }
            _ => {}
        }
    }
    patterns
}

/// The hash that ends a Rust symbol differs from build to build, and so does the number that LTO
/// appends to a copy. A wildcard takes their place.
fn pattern(symbol: &str) -> String {
    match (symbol.starts_with("_ZN"), symbol.starts_with("_R")) {
        (true, _) => format!("{}17h*", symbol.rsplit_once("17h").map_or(symbol, |it| it.0)),
        (_, true) => format!("{}*", symbol.split_once('.').map_or(symbol, |it| it.0)),
        _ => symbol.to_owned(),
    }
}
