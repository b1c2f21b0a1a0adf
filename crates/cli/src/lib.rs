//! The `cheliped` command, as a library for a gateway binary of your own.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     cheliped_cli::main(|gateway| gateway.configure(|config| config.worker.max_tool_rounds = 10))
//! }
//! ```

mod chat;
mod client;
mod cron;
mod doctor;
mod gateway;
mod host;
mod listeners;
#[cfg(feature = "local-model")]
mod local_model;
mod log_file;
mod logging;
mod operate;
mod output;
mod reload;
mod service;
mod setup;
mod signals;
mod store;
mod worker;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use cheliped::GatewayBuilder;
use cheliped::config::{AdapterRegistry, Config, ConfigError, Environment};
use cheliped::gateway::StartError;
use cheliped::shell::Launcher;
use cheliped::tools::PdfReader;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::client::{Client, NoGateway};

/// `EX_CONFIG` of sysexits.h, on which service managers stop restarting.
const BAD_CONFIG: u8 = 78;
/// `EX_UNAVAILABLE`.
const NO_GATEWAY: u8 = 69;

/// An agent gateway that speaks OpenClaw's protocol.
#[derive(Parser)]
#[command(name = "cheliped", version)]
struct Cli {
    /// The config file [default: $CHELIPED_CONFIG_PATH, else cheliped.json in the state folder]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// off, error, warn, info, debug or trace [default: info for the gateway, else warn]
    #[arg(long, global = true, value_name = "LEVEL")]
    log: Option<LevelFilter>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway until SIGTERM or Ctrl-C, or install it as a service
    Gateway {
        /// The port to listen on [default: gateway.port, else 18789]
        #[arg(long, global = true)]
        port: Option<u16>,
        #[command(subcommand)]
        service: Option<service::Service>,
    },
    /// Run turns for the gateways at DISPATCHER_URL, with the secret WORKER_TOKEN
    Worker(worker::Worker),
    /// Talk to an agent, through the running gateway or else one in this process
    Chat {
        /// Print the reply to this and exit. Without it, open a prompt
        message: Vec<String>,
        /// The session
        #[arg(long, default_value = "main", value_name = "KEY")]
        session: String,
    },
    /// Manage scheduled jobs, each by its id or its name
    #[command(alias = "automations")]
    Cron(Box<cron::Cron>),
    #[command(flatten)]
    Operate(operate::Operate),
    /// Print the end of the gateway's log
    Logs(log_file::Logs),
    /// Bring back what `backup` has written, while no gateway runs
    Restore(operate::Restore),
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Move to another store
    #[command(subcommand)]
    Store(store::Store),
    #[command(flatten)]
    Setup(setup::Setup),
}

/// Runs the command that the process's arguments name, on a runtime and with a log of its own.
///
/// `extend` may add to each gateway that it starts, after the config file has had its say. It is
/// called again whenever that file changes.
///
/// Call this first in your `main`. The program is also the [`Launcher`] of each shell command, so
/// whatever comes before this call runs again for each command.
///
/// To add a channel or a provider with a config section of its own, use [`Program`].
pub fn main(extend: impl Fn(GatewayBuilder) -> GatewayBuilder + 'static) -> ExitCode {
    Program::new().extend(extend).run()
}

/// The `cheliped` command with additions of your own.
///
/// ```no_run
/// use cheliped::config::AdapterRegistry;
///
/// fn main() -> std::process::ExitCode {
///     cheliped_cli::Program::new()
///         .adapters(AdapterRegistry::new())
///         .extend(|gateway| gateway.configure(|config| config.worker.max_tool_rounds = 10))
///         .run()
/// }
/// ```
#[must_use]
pub struct Program {
    adapters: AdapterRegistry,
    extend: host::Extend,
}

impl Program {
    /// Returns the stock command.
    pub fn new() -> Self {
        let program =
            Self { adapters: AdapterRegistry::new(), extend: Box::new(|gateway| gateway) };
        #[cfg(feature = "otlp")]
        let program = program.extend(|gateway| gateway.propagator(cheliped::otel::OpenTelemetry));
        program
    }

    /// Sets the channels and providers that the config file can ask for, in every subcommand and at
    /// every reload. Defaults to the built-in ones.
    pub fn adapters(self, adapters: AdapterRegistry) -> Self {
        Self { adapters, ..self }
    }

    /// Adds a function that changes the gateway's builder after the config file has been applied, at
    /// the start and at every reload. Several such functions run in the order of these calls.
    pub fn extend(self, extend: impl Fn(GatewayBuilder) -> GatewayBuilder + 'static) -> Self {
        let earlier = self.extend;
        Self { extend: Box::new(move |gateway| extend(earlier(gateway))), adapters: self.adapters }
    }

    /// Runs the subcommand that the process's arguments name, on a runtime and with a log of its own.
    ///
    /// A failure is printed. The exit code is then 78 for a bad config, 69 if no gateway is running
    /// and one is needed, and else 1.
    ///
    /// The program is also the [`Launcher`] of each shell command, so whatever `main` does before
    /// this call runs again for each command. Start no thread before it.
    pub fn run(self) -> ExitCode {
        let launcher = Launcher::init();
        let environment = Environment::from_process().pdf_reader(PdfReader::init());
        let environment = environment.launcher(launcher).adapters(self.adapters);
        run(Cli::parse(), self.extend, &environment).unwrap_or_else(|error| {
            output::complain(&error);
            if error.is::<NoGateway>() {
                return ExitCode::from(NO_GATEWAY);
            }
            let is_config = error.is::<ConfigError>()
                || matches!(error.downcast_ref(), Some(StartError::Config { .. }));
            if is_config { ExitCode::from(BAD_CONFIG) } else { ExitCode::FAILURE }
        })
    }
}

impl Default for Program {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("adapters", &self.adapters).finish_non_exhaustive()
    }
}

fn run(cli: Cli, extend: host::Extend, environment: &Environment) -> anyhow::Result<ExitCode> {
    // Before the config is read, so that a shell's start does not depend on it.
    if let Command::Completions { shell } = cli.command {
        return Ok(operate::completions(shell, Cli::command()).map(|()| ExitCode::SUCCESS)?);
    }
    let usual = if matches!(cli.command, Command::Gateway { .. } | Command::Worker(_)) {
        LevelFilter::INFO
    } else {
        LevelFilter::WARN
    };
    let is_gateway = matches!(cli.command, Command::Gateway { service: None, .. });
    // A state folder that cannot be used is reported below.
    let folder = environment.state_dir().ok().filter(|_| is_gateway);
    let file = folder.and_then(|folder| log_file::LogFile::open(&folder).ok());
    let _exporter = logging::start(cli.log.unwrap_or(usual), file)?;

    if let Command::Logs(command) = &cli.command {
        return command.run(&environment.state_dir()?).map(|()| ExitCode::SUCCESS);
    }
    if let Command::Gateway { port, service: Some(command) } = &cli.command {
        return command.run(cli.config.as_deref(), *port, environment).map(|()| ExitCode::SUCCESS);
    }
    if let Command::Setup(command) = &cli.command {
        return command.run(cli.config.as_deref(), environment);
    }
    // The config and the token are among the things that it brings back.
    if let Command::Restore(command) = cli.command {
        return command.run(cli.config.as_deref(), environment).map(|()| ExitCode::SUCCESS);
    }
    let mut config = Config::load(cli.config.as_deref(), environment)?;
    config.ensure_token().map_err(|error| {
        anyhow::anyhow!("cannot use the state folder {}: {error}", config.state_dir.display())
    })?;
    #[cfg(feature = "local-model")]
    local_model::show_downloads(&mut config);
    #[cfg(unix)]
    allow_many_sockets();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        match cli.command {
            Command::Gateway { port, .. } => {
                gateway::run(config, port, extend, environment).await.map(|()| ExitCode::SUCCESS)
            }
            Command::Worker(command) => command.run(config).await.map(|()| ExitCode::SUCCESS),
            Command::Cron(command) => {
                command.run(Client::to_running(&config).await?, &config).await
            }
            Command::Operate(command) => command.run(&config).await.map(|()| ExitCode::SUCCESS),
            Command::Completions { .. } => Ok(ExitCode::SUCCESS),
            Command::Store(command) => command.run(config).await.map(|()| ExitCode::SUCCESS),
            Command::Setup(_) | Command::Restore(_) | Command::Logs(_) => {
                anyhow::bail!("this command runs without a loaded config")
            }
            Command::Chat { message, session } => {
                chat::run(config, extend, &session, &message.join(" ")).await
            }
        }
    });
    // A thread may still be waiting for a line from the terminal.
    runtime.shutdown_background();
    result
}

/// Raises the limit on open files: each client and each model call takes one, and many systems
/// start with 1,024.
#[cfg(unix)]
fn allow_many_sockets() {
    use rustix::process::{Resource, getrlimit, setrlimit};

    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        if let Err(error) = setrlimit(Resource::Nofile, limit) {
            tracing::debug!(%error, "cannot raise the limit on open files");
        }
    }
}
