//! Moves in from a state folder of OpenClaw: its config, workspaces, conversations, jobs and pairings.
//!
//! The source is only read. What has been imported is noted in the store, so another run adds what
//! is new and leaves the rest alone, also what has been changed or removed here since.
//!
//! ```no_run
//! use cheliped_config::Environment;
//! use cheliped_import::OpenClaw;
//!
//! # async fn import() -> Result<(), cheliped_import::ImportError> {
//! let report = OpenClaw::new("/srv/openclaw").dry_run(true).run(&Environment::from_process()).await?;
//! println!("{report}");
//! # Ok(())
//! # }
//! ```

mod conversations;
mod database;
mod disk;
mod entry;
mod events;
mod files;
mod found;
mod jobs;
mod pairings;
mod report;
mod source;
mod target;
mod transcript;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_admission::MemoryStore;
use cheliped_config::openclaw::MigratedConfig;
use cheliped_config::{Config, ConfigError, Environment, OpenStoreError, private_files};
use cheliped_gateway::Store;
use cheliped_store::{BoxError, Clock, StoreError, SystemClock};

pub use self::report::{Kind, Line, Outcome, Report};
use self::source::Source;
use self::target::Target;

/// Why an import stopped. Running it again goes on from there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// OpenClaw's config, or the one that is here already, cannot be read.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A file or a folder cannot be used.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The path of the file or folder.
        path: PathBuf,
        /// The underlying error.
        cause: BoxError,
    },
    /// The store cannot be opened.
    #[error(transparent)]
    Open(#[from] OpenStoreError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ImportError {
    fn file(path: &Path, cause: impl Into<BoxError>) -> Self {
        Self::File { path: path.into(), cause: cause.into() }
    }
}

/// An import that has not run yet.
#[derive(Debug, Clone)]
#[must_use]
pub struct OpenClaw {
    folder: PathBuf,
    source_config: Option<PathBuf>,
    config: Option<PathBuf>,
    is_dry: bool,
}

/// What is settled before the store is opened.
struct Plan {
    source: Source,
    moved: MigratedConfig,
    /// The config that says where everything goes.
    config: Config,
    report: Report,
}

impl OpenClaw {
    /// Prepares an import from OpenClaw's state folder `folder`, such as `~/.openclaw`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), source_config: None, config: None, is_dry: false }
    }

    /// Reads OpenClaw's config from `file`, and not from `openclaw.json` in its folder.
    pub fn source_config(self, file: Option<PathBuf>) -> Self {
        Self { source_config: file, ..self }
    }

    /// Sets the path of our own config file. The default is that of [`Config::load`].
    pub fn config(self, file: Option<PathBuf>) -> Self {
        Self { config: file, ..self }
    }

    /// If true, the import only reports what it would do. Defaults to false.
    pub fn dry_run(self, is_dry: bool) -> Self {
        Self { is_dry, ..self }
    }

    /// Imports into the state folder and the store that `environment` and our config choose.
    /// No gateway may be running on a SQLite store.
    ///
    /// # Errors
    ///
    /// Fails if the folder is not OpenClaw's, or if a config, a file or the store cannot be used. What
    /// has been imported by then stays, and another run goes on from there.
    pub async fn run(self, environment: &Environment) -> Result<Report, ImportError> {
        let folder = self.folder.clone();
        let is_dry = self.is_dry;
        let environment = environment.clone();
        let Plan { source, moved, config, report } =
            blocking(&folder, move || self.plan(&environment)).await?;
        let is_absent = config.uses_sqlite()
            && matches!(tokio::fs::try_exists(config.store_path()).await, Ok(false));
        let chosen = if is_dry && is_absent { None } else { Some(config.open_store().await?) };
        let store: Arc<dyn Store> = match &chosen {
            Some(chosen) => chosen.shared(),
            None => Arc::new(MemoryStore::new(Arc::new(SystemClock))),
        };

        let mut target = Target::new(store, &config, report);
        let result = async {
            for (from, to) in moved.copies {
                target.copy(source.folder.join(from), config.state_dir.join(to)).await?;
            }
            // One conversation is read ahead, so that memory does not grow with their number.
            let (sender, mut found) = tokio::sync::mpsc::channel(1);
            let read =
                blocking(&folder, move || source.read(&mut |it| sender.blocking_send(it).is_ok()));
            let write = async {
                while let Some(it) = found.recv().await {
                    target.take(it).await?;
                }
                Ok(())
            };
            futures::future::try_join(read, write).await
        }
        .await;
        if let Some(chosen) = chosen {
            chosen.close().await;
        }
        result.map(|_| target.into_report())
    }

    fn plan(self, environment: &Environment) -> Result<Plan, ImportError> {
        let folder =
            self.folder.canonicalize().map_err(|error| ImportError::file(&self.folder, error))?;
        let usual = Some(folder.join("openclaw.json")).filter(|file| file.exists());
        let source_config = self.source_config.or(usual);
        if source_config.is_none() && !folder.join("agents").is_dir() {
            let problem =
                "this is no state folder of OpenClaw: it has no openclaw.json and no agents folder";
            return Err(ImportError::file(&self.folder, problem));
        }
        let state_dir = environment.state_dir()?;
        let file = Config::file(self.config.as_deref(), environment)?;
        if let Some(inside) =
            [&state_dir, &file].into_iter().find(|it| files::is_within(it, &folder))
        {
            let problem = "this is inside OpenClaw's folder, which is never written to; choose another place with CHELIPED_STATE_DIR or --config";
            return Err(ImportError::file(inside, problem));
        }

        let moved = MigratedConfig::read(source_config.as_deref(), &folder, environment)?;
        let mut report = Report::new(self.is_dry);
        let text = moved.text();
        let kept = std::fs::read(&file).ok();
        let is_same = kept.as_deref() == Some(text.as_bytes());
        let config = if file.exists() && !is_same {
            Config::load(Some(&file), environment)?
        } else {
            // OpenClaw's config never chooses a store, so the rest need not wait for an edit.
            moved.preview(&file, environment).or_else(|problem| {
                report.config_problem = Some(problem);
                MigratedConfig::defaults(&file, environment)
            })?
        };
        if !self.is_dry {
            private_files::create_private_dir(&state_dir)
                .map_err(|it| ImportError::file(&state_dir, it))?;
        }
        match &source_config {
            Some(_) => files::place_config(&file, &text, &mut report)?,
            None => report.left_out(
                Kind::Config,
                "openclaw.json",
                "there is none; if it is elsewhere, name it with --source-config",
            ),
        }
        for change in &moved.upgraded {
            report.add(Kind::Config, Outcome::Note, "older key", change);
        }
        let advice =
            "are part of its package; to use them, name its skills folder in skills.load.extraDirs";
        report.add(Kind::Other, Outcome::Note, "OpenClaw's bundled skills", advice);
        for warning in &config.warnings {
            report.add(Kind::Config, Outcome::Note, "warning", warning);
        }
        for (key, path) in &moved.outside {
            let is_missing =
                if path.exists() { "" } else { ", but does not exist on this machine" };
            let detail = format!("{} is used where it is{is_missing}", path.display());
            report.add(Kind::Files, Outcome::Note, key, detail);
        }
        let source = Source::new(folder, &moved, SystemClock.now());
        Ok(Plan { source, moved, config, report })
    }
}

/// Does `work` on the files at `path` off the runtime.
async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> Result<T, ImportError> + Send + 'static,
) -> Result<T, ImportError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ImportError::file(path, error))?
}
