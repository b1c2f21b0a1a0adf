//! `cheliped backup` and `cheliped restore`.

mod archive;
mod pack;
mod place;
mod restore;
mod unfinished;
mod unpack;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cheliped::config::{Config, Environment};
use cheliped::sqlite::Sqlite;
use clap::Args;
use serde_json::json;

use self::place::{Bases, PortablePath, normalized};
pub(crate) use self::restore::Restore;
use crate::output::Output;

/// The name of the SQLite file in the state folder.
const STORE: &str = "state.db";
/// The files of the state folder that hold keys.
const KEYS: [&str; 2] = ["token", "secrets.key"];
/// The files of the state folder that belong to a running gateway. A workspace may contain them.
const VOLATILE: [&str; 7] = [
    STORE,
    "state.db-wal",
    "state.db-shm",
    "state.db.lock",
    "state.db.reserve",
    "gateway.lock",
    "gateway.address",
];

#[derive(Args)]
pub(crate) struct Backup {
    /// Where to write the archive. It must not exist
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    pub(super) async fn run(self, config: &Config) -> anyhow::Result<()> {
        let file = self.file.display().to_string();
        ensure!(self.file.symlink_metadata().is_err(), "{file} exists already");
        let target = normalized(&self.file)?;
        let scratch = scratch_folder(target.parent().unwrap_or(&target))
            .with_context(|| format!("cannot write the backup {file}"))?;
        let store = config.postgres.is_none().then(|| scratch.path().join(STORE));
        if let Some(copy) = &store {
            Sqlite::backup_file(config.store_path(), copy).await?;
        }

        let bases = Bases::new(&config.state_dir, Environment::from_process().home())?;
        let paths = kept_paths(config)?;
        let mut excluded = Vec::from(VOLATILE.map(|name| bases.state_dir().join(name)));
        excluded.push(scratch.path().to_owned());
        let places =
            paths.iter().map(|path| (PortablePath::of(path, &bases), path.clone())).collect();
        let contents = pack::Contents { store, places, excluded };
        let write = move || contents.write(scratch.path(), &target);
        let bytes = tokio::task::spawn_blocking(write)
            .await?
            .with_context(|| format!("cannot write the backup {file}"))?;

        let has_store = config.postgres.is_none();
        let store = has_store.then(|| config.store_path());
        let listed = store.iter().chain(&paths).map(|path| format!("\n  {}", path.display()));
        let mut text = format!("Wrote {file} ({bytes} bytes), and checked it. It holds:");
        text.extend(listed);
        if !has_store {
            text += "\nThe store is PostgreSQL, so pg_dump holds the rest: sessions, jobs and the outbox.";
        }
        let report = json!({ "file": file, "bytes": bytes, "hasStore": has_store, "paths": paths });
        self.output.print(&report, text)
    }
}

/// The files and folders that the agent needs besides its store, as far as they exist.
fn kept_paths(config: &Config) -> anyhow::Result<Vec<PathBuf>> {
    let named = (config.outline.files.iter().cloned())
        .chain(KEYS.map(|name| config.state_dir.join(name)))
        .chain(config.gateway.agents.workspaces())
        .chain(config.gateway.worker.skill_dirs.iter().cloned())
        .chain(config.gateway.worker.skills.load.extra_dirs.iter().cloned());
    let mut paths = Vec::new();
    for path in named {
        let path = normalized(&path)?;
        let exists =
            path.try_exists().with_context(|| format!("cannot read {}", path.display()))?;
        if exists && !paths.contains(&path) {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// A folder in `parent` that only its owner can enter, and that is removed when it is dropped.
fn scratch_folder(parent: &Path) -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(".cheliped-").tempdir_in(parent)
}

/// Makes the names in `folder` durable.
fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
}
