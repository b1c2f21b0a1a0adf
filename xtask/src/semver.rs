//! Whether code that builds against an earlier revision still builds against the working tree.
//!
//! Version numbers are never read, so none can excuse a break.

mod api;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::api::Api;
use crate::layers::{Package, metadata, metadata_in};
use crate::programs::{cargo, run};

/// Rustdoc's JSON is unstable. One toolchain writes both sides, so they always agree in form.
const JSON: [&str; 4] = ["-Zunstable-options", "--output-format=json", "--cap-lints", "allow"];

/// Compares the packages `names`, or all that `revision` publishes, and those that they depend on.
pub(crate) fn check(revision: &str, names: &[&str]) -> Result<()> {
    let (current, earlier) = (metadata()?, tempfile::tempdir()?);
    export(revision, earlier.path())?;
    let published = published(metadata_in(earlier.path())?.packages);
    let chosen = with_dependencies(&published, names)
        .with_context(|| format!("cannot compare with {revision}"))?;
    let remaining = self::published(current.packages);
    let kept: Vec<_> = chosen.iter().filter_map(|package| remaining.get(&package.name)).collect();

    // Apart from other builds, which `RUSTC_BOOTSTRAP` would make stale.
    let target = current.target_directory.join("semver");
    let before = describe(earlier.path(), &chosen, &target)?;
    let after = describe(Path::new("."), &kept, &target)?;

    let mut count = 0;
    for (name, before) in &before {
        let breaks = match after.get(name) {
            Some(after) => before.breaks(after),
            None => vec!["the package is no longer published".into()],
        };
        println!("{name}: {} promises, {} broken", before.promises(), breaks.len());
        breaks.iter().for_each(|line| println!("  {line}"));
        count += breaks.len();
    }
    ensure!(count == 0, "the public API of {revision} is broken");
    Ok(())
}

fn export(revision: &str, folder: &Path) -> Result<()> {
    let archive = tempfile::NamedTempFile::new()?;
    run(Command::new("git")
        .args(["archive", "--format=tar", "--output"])
        .arg(archive.path())
        .args(["--end-of-options", revision]))?;
    run(Command::new("tar").arg("-xf").arg(archive.path()).arg("-C").arg(folder))
}

fn published(packages: Vec<Package>) -> BTreeMap<String, Package> {
    let published = packages.into_iter().filter(Package::is_published);
    published.map(|package| (package.name.clone(), package)).collect()
}

/// What a package re-exports is described only in the package that defines it.
fn with_dependencies<'a>(
    published: &'a BTreeMap<String, Package>,
    names: &[&'a str],
) -> Result<Vec<&'a Package>> {
    let mut wanted = match names {
        [] => published.keys().map(String::as_str).collect(),
        _ => names.to_vec(),
    };
    let mut chosen = BTreeMap::new();
    while let Some(name) = wanted.pop() {
        let package = published.get(name).with_context(|| format!("it publishes no {name}"))?;
        if chosen.insert(name, package).is_none() {
            wanted.extend(package.uses().filter(|used| published.contains_key(*used)));
        }
    }
    Ok(chosen.into_values().collect())
}

fn describe(root: &Path, packages: &[&Package], target: &Path) -> Result<BTreeMap<String, Api>> {
    let in_root = |args| {
        let mut command = cargo(args);
        command.current_dir(root).env("CARGO_TARGET_DIR", target).env("RUSTC_BOOTSTRAP", "1");
        command
    };
    // The two trees share what is built of other crates. Cargo would also take their own for one.
    run(&mut in_root("clean --quiet --locked --workspace"))?;
    run(&mut in_root("clean --quiet --locked --doc"))?;
    run(in_root("doc --quiet --locked --lib --all-features --no-deps")
        .args(packages.iter().flat_map(|package| ["--package", &package.name]))
        .env("CARGO_ENCODED_RUSTDOCFLAGS", JSON.join("\x1f")))?;

    let read = |package: &&Package| {
        let file = target.join(format!("doc/{}.json", package.name.replace('-', "_")));
        let mut api = Api::read(&file).with_context(|| format!("in {}", file.display()))?;
        package.features.keys().for_each(|name| api.offer(format!("feature {name}"), ""));
        Ok((package.name.clone(), api))
    };
    packages.iter().map(read).collect()
}
