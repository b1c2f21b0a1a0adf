//! Which crate may use which, as docs/architecture.md draws it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::programs::cargo;

/// From the bottom up. Each may use those before it, unless [`may_use`] says less.
const CORE: [&str; 19] = [
    "types",
    "images",
    "store",
    "sessions",
    "delivery",
    "admission",
    "plugin",
    "worker",
    "budget",
    "remote",
    "cron",
    "heartbeat",
    "definitions",
    "agents",
    "app",
    "chats",
    "protocol",
    "inspect",
    "gateway",
];
const ADAPTERS: [&str; 11] = [
    "http",
    "sqlite",
    "postgres",
    "providers",
    "local-model",
    "runtimes",
    "tools",
    "shell",
    "mcp",
    "channels",
    "otel",
];
/// Databases and HTTP clients belong in adapters.
const NOT_IN_CORE: [&str; 3] = ["rusqlite", "tokio-postgres", "reqwest"];

/// By name without the `cheliped-`; the facade is `cheliped`.
fn may_use(name: &str) -> Option<Vec<&'static str>> {
    let own: &[&str] = match name {
        "types" | "images" | "http" | "xtask" | "tests" | "strategies" => &[],
        "delivery" | "cron" => &["types", "store"],
        "plugin" => &["types", "store", "sessions"],
        "worker" => &["types", "images", "store", "sessions", "plugin"],
        "budget" => &["types", "store", "sessions", "plugin", "worker"],
        "remote" => &["types", "store", "sessions", "admission", "plugin", "worker", "http"],
        "heartbeat" => &["types", "store", "sessions", "delivery"],
        "protocol" => &["types", "cron"],
        "sqlite" | "postgres" => &["types", "store", "sessions", "delivery", "admission"],
        "providers" | "local-model" | "runtimes" | "tools" | "shell" | "mcp" | "otel" => {
            &["types", "store", "sessions", "plugin", "http"]
        }
        "channels" => &["types", "store", "delivery", "cron", "http"],
        "testkit" => &["types", "store", "sessions", "delivery", "admission", "plugin"],
        "config" | "import" | "cheliped" => {
            return Some(
                [&CORE[..], &ADAPTERS, &["config", "console", "frontends", "import"]].concat(),
            );
        }
        // Not `agents`, so that they prove the public handle to be enough.
        "console" | "frontends" => &["types", "store", "app", "protocol", "gateway", "http"],
        "cli" => &["cheliped"],
        _ => CORE.get(..CORE.iter().position(|layer| *layer == name)?)?,
    };
    Some(own.to_vec())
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
    pub(crate) targets: Vec<Target>,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) name: String,
    kind: Vec<String>,
    pub(crate) src_path: PathBuf,
    /// Whether `cargo test` builds and runs the target's tests.
    pub(crate) test: bool,
    #[serde(default, rename = "required-features")]
    pub(crate) required_features: Vec<String>,
}

impl Target {
    pub(crate) fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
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
    for package in metadata()?.packages {
        let name = package.name.trim_start_matches("cheliped-");
        let allowed =
            may_use(name).with_context(|| format!("{name} has no layer: add it to {}", file!()))?;
        for dependency in package.dependencies.iter().filter(|it| it.kind.as_deref() != Some("dev"))
        {
            let used = dependency.name.trim_start_matches("cheliped-");
            let is_fine = match dependency.path {
                Some(_) => allowed.contains(&used),
                None => {
                    // The worker's half of `remote` is an HTTP client, behind a feature.
                    let is_client = (name, used) == ("remote", "reqwest");
                    let is_io = CORE.contains(&name) && NOT_IN_CORE.contains(&used) && !is_client;
                    !is_io
                        && ![("types", "tokio"), ("protocol", "tokio"), ("agents", "axum")]
                            .contains(&(name, used))
                }
            };
            ensure!(is_fine, "{name} must not use {used}");
        }
    }
    Ok(())
}
