//! Which crate may use which, as docs/architecture.md draws it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::programs::cargo;

const CORE: &str = "protocol store sessions delivery admission worker cron heartbeat gateway";
const STORAGE: &str = "protocol store sessions delivery admission";
/// Databases and HTTP clients belong in adapters.
const NOT_IN_CORE: [&str; 3] = ["rusqlite", "tokio-postgres", "reqwest"];

/// By name without the `cheliped-`; the facade is `cheliped`.
fn may_use(name: &str) -> Option<&'static str> {
    Some(match name {
        "protocol" | "http" => "",
        "store" | "xtask" => "protocol",
        "sessions" | "delivery" | "cron" => "protocol store",
        "worker" => "protocol store sessions",
        "heartbeat" => "protocol sessions delivery",
        "admission" | "sqlite" | "postgres" => STORAGE,
        "gateway" | "testkit" => CORE,
        "providers" | "remote" | "runtimes" | "tools" | "shell" | "mcp" => {
            "protocol store sessions worker http"
        }
        "local-model" => "protocol worker http",
        "channels" => "protocol store delivery cron http",
        "cheliped" => {
            "protocol store sessions delivery admission worker cron heartbeat gateway sqlite postgres providers remote runtimes tools shell mcp channels http local-model"
        }
        "cli" => "cheliped",
        "tests" => "",
        _ => return None,
    })
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub(crate) packages: Vec<Package>,
    pub(crate) target_directory: PathBuf,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    kind: Option<String>,
    path: Option<PathBuf>,
}

pub(crate) fn metadata() -> Result<Metadata> {
    let output = cargo("metadata --format-version 1 --no-deps").output()?;
    ensure!(
        output.status.success(),
        "cargo metadata failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub(crate) fn check() -> Result<()> {
    let lists = |list: &str, name: &str| list.split(' ').any(|word| word == name);
    for package in metadata()?.packages {
        let name = package.name.trim_start_matches("cheliped-");
        let allowed =
            may_use(name).with_context(|| format!("{name} has no layer: add it to {}", file!()))?;
        for dependency in package.dependencies.iter().filter(|it| it.kind.as_deref() != Some("dev"))
        {
            let used = dependency.name.trim_start_matches("cheliped-");
            let is_fine = match dependency.path {
                Some(_) => lists(allowed, used),
                None => {
                    !(lists(CORE, name) && NOT_IN_CORE.contains(&used))
                        && (name, used) != ("protocol", "tokio")
                }
            };
            ensure!(is_fine, "{name} must not use {used}");
        }
    }
    Ok(())
}
