//! `cheliped init`, `config` and `import`, which work before there is a usable config.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use cheliped::config::{Config, Environment};
use cheliped::import::OpenClaw;
use clap::Subcommand;

use crate::output::{print, print_json};
use crate::{BAD_CONFIG, doctor};

#[derive(Subcommand)]
pub(crate) enum Setup {
    /// Write a commented config, unless there is one
    Init,
    /// Work with the config file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Test the store, the models, the channels and the sandbox, and say how to fix what fails
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move in from another gateway
    #[command(subcommand)]
    Import(Import),
}

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Exit with 0 if a gateway would take the config, and else with 78. Changes nothing
    Check,
}

#[derive(Subcommand)]
pub(crate) enum Import {
    /// Import OpenClaw's config, workspaces, conversations, jobs and pairings
    Openclaw {
        /// OpenClaw's state folder, such as ~/.openclaw, which is only read
        dir: PathBuf,
        /// OpenClaw's config [default: openclaw.json in DIR]
        #[arg(long, value_name = "FILE")]
        source_config: Option<PathBuf>,
        /// Only report what would be done
        #[arg(long)]
        dry_run: bool,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
}

impl Setup {
    /// Runs the command. `file` is the config that the command line names.
    pub(crate) fn run(
        &self,
        file: Option<&Path>,
        environment: &Environment,
    ) -> anyhow::Result<ExitCode> {
        let runtime = tokio::runtime::Runtime::new()?;
        match self {
            Self::Init => init(&Config::file(file, environment)?),
            Self::Config(ConfigCommand::Check) => {
                let config = Config::load(file, environment)?;
                runtime.block_on(check(config, &Config::file(file, environment)?))
            }
            Self::Doctor { json } => runtime.block_on(doctor::run(file, environment, *json)),
            Self::Import(Import::Openclaw { dir, source_config, dry_run, json }) => {
                let import = OpenClaw::new(dir)
                    .source_config(source_config.clone())
                    .config(file.map(Into::into))
                    .dry_run(*dry_run);
                runtime.block_on(self::import(import, environment, *json))
            }
        }
    }
}

fn init(file: &Path) -> anyhow::Result<ExitCode> {
    match Config::write_starter(file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists already, and is left as it is", file.display())
        }
        result => result.with_context(|| format!("cannot write {}", file.display()))?,
    }
    print(format_args!("Wrote {}. Edit it, then try it with `cheliped doctor`.", file.display()))?;
    Ok(ExitCode::SUCCESS)
}

async fn check(config: Config, file: &Path) -> anyhow::Result<ExitCode> {
    config.warnings.iter().try_for_each(|warning| print(format_args!("warning: {warning}")))?;
    if let Err(error) = config.check().await {
        eprintln!("cheliped: {}: {error}", file.display());
        return Ok(BAD_CONFIG.into());
    }
    match tokio::fs::try_exists(file).await? {
        true => print(format_args!("{} is valid.", file.display()))?,
        false => print(format_args!("There is no {}; the defaults are valid.", file.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn import(
    import: OpenClaw,
    environment: &Environment,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let report = import.run(environment).await?;
    match (json, report.dry_run) {
        (true, _) => print_json(&report)?,
        (false, true) => print(format_args!("{report}This was a dry run."))?,
        (false, false) => print(format_args!(
            "{report}Stop OpenClaw before you start the gateway. `cheliped doctor` tests the result."
        ))?,
    }
    Ok(report.config_problem.map_or(ExitCode::SUCCESS, |problem| {
        eprintln!("cheliped: the imported config needs an edit: {problem}");
        BAD_CONFIG.into()
    }))
}
