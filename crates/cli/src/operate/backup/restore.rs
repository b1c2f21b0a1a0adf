//! `cheliped restore`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cheliped::config::{Config, Environment};
use cheliped::sqlite::Sqlite;
use clap::Args;
use serde_json::json;
use tokio::runtime::Runtime;

use super::place::{Bases, normalized};
use super::unfinished::{self, Held};
use super::unpack::{Plan, create_folder};
use super::{STORE, scratch_folder, sync_folder};
use crate::host::take_folder;
use crate::output::Output;

/// How an SQLite file begins.
const SQLITE: &[u8] = b"SQLite format 3\0";
const MAX_NAMED: usize = 10;

#[derive(Args)]
pub(crate) struct Restore {
    /// An archive that `backup` has written, or a plain copy of the SQLite store
    file: PathBuf,
    /// Leave the files that exist and differ as they are, instead of refusing
    #[arg(long)]
    keep_existing: bool,
    /// Go on with the runs and replies that were open in the backup, as after moving a stopped gateway
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    output: Output,
}

impl Restore {
    pub(crate) fn run(
        self,
        config_file: Option<&Path>,
        environment: &Environment,
    ) -> anyhow::Result<()> {
        let bases = Bases::new(&environment.state_dir()?, environment.home())?;
        let (plan, held) = (self.restore(&bases))
            .with_context(|| format!("cannot restore {}", self.file.display()))?;

        let store = plan.has_store.then(|| bases.state_dir().join(STORE));
        let paths: Vec<_> = store.iter().chain(&plan.places).collect();
        let mut text = "Restored:".to_owned();
        text.extend(paths.iter().map(|path| format!("\n  {}", path.display())));
        if !plan.conflicts.is_empty() {
            text += &format!("\nThese were kept as they are:{}", named(&plan));
        }
        if !plan.has_store {
            text += "\nThe store is PostgreSQL: restore it from the file of pg_dump.";
        }
        if held.runs + held.deliveries > 0 {
            text += &format!(
                "\nWork that was open in the backup may have been done since. Its runs ({}) are aborted, and its replies ({}) wait for `cheliped outbox retry`.",
                held.runs, held.deliveries
            );
        }
        let report = json!({ "paths": paths, "kept": plan.conflicts, "held": held });
        self.output.print(&report, text)?;
        // The next start would otherwise work in empty or other workspaces, and not say so.
        match Config::load(config_file, environment) {
            Ok(config) => self.remark_on(&config, &plan),
            Err(error) => self.output.remark(&format!("The config does not load yet: {error}")),
        }
        Ok(())
    }

    fn restore(&self, bases: &Bases) -> anyhow::Result<(Plan, Held)> {
        let runtime = Runtime::new()?;
        let state_dir = bases.state_dir();
        create_folder(state_dir, 0o700)?;
        let in_use = || format!("a gateway is running on {}; stop it first", state_dir.display());
        let _lock = runtime.block_on(take_folder(state_dir))?.with_context(in_use)?;

        let mut start = Vec::new();
        File::open(&self.file)?.take(SQLITE.len() as u64).read_to_end(&mut start)?;
        let is_plain = start == SQLITE;
        let plan = if is_plain { Plan::of_store() } else { Plan::new(&self.file, bases)? };
        // A log of another store would be applied to this one.
        for name in [STORE, "state.db-wal"].into_iter().filter(|_| plan.has_store) {
            let path = state_dir.join(name);
            ensure!(!path.try_exists()?, "{} exists already; move it away first", path.display());
        }
        ensure!(
            self.keep_existing || plan.conflicts.is_empty(),
            "these exist already, and differ; move them away first, or give --keep-existing:{}",
            named(&plan)
        );

        let scratch = scratch_folder(state_dir)?;
        let copy = scratch.path().join(STORE);
        if is_plain {
            runtime.block_on(Sqlite::backup_file(normalized(&self.file)?, &copy))?;
        } else {
            plan.apply(&self.file, bases, &copy)?;
        }
        if !plan.has_store {
            return Ok((plan, Held::default()));
        }
        let held = runtime.block_on(self.prepare(&copy))?;
        std::fs::rename(&copy, state_dir.join(STORE))?;
        sync_folder(state_dir)?;
        Ok((plan, held))
    }

    /// Makes the copy of the store ready for a gateway, as one file.
    async fn prepare(&self, copy: &Path) -> anyhow::Result<Held> {
        let store = Sqlite::open(copy).await?;
        let held = if self.resume { Ok(Held::default()) } else { unfinished::hold(&store).await };
        store.close().await;
        let log = copy.with_file_name("state.db-wal");
        ensure!(!tokio::fs::try_exists(log).await?, "the store's log could not be written back");
        held
    }

    fn remark_on(&self, config: &Config, plan: &Plan) {
        let restored = Vec::from_iter(plan.places.iter().filter_map(|it| it.canonicalize().ok()));
        let is_restored = |path: &Path| restored.iter().any(|place| path.starts_with(place));
        for workspace in config.gateway.agents.workspaces() {
            let problem = match workspace.canonicalize() {
                Err(_) => "does not exist",
                Ok(path) if !restored.is_empty() && !is_restored(&path) => {
                    "is not a restored folder"
                }
                Ok(_) => continue,
            };
            self.output.remark(&format!(
                "The config's workspace {} {problem}. If the agent's files were restored elsewhere, set its `workspace` to that folder.",
                workspace.display()
            ));
        }
    }
}

/// The first of the conflicts, a line each.
fn named(plan: &Plan) -> String {
    let lines = plan.conflicts.iter().take(MAX_NAMED).map(|path| format!("\n  {}", path.display()));
    let more = plan.conflicts.len().saturating_sub(MAX_NAMED);
    lines.chain((more > 0).then(|| format!("\n  and {more} more"))).collect()
}
