//! Config files in OpenClaw's format: JSON5, with `$include`, `${VAR}` and secret references.
//!
//! This is the only part of Cheliped that reads the environment. It blocks, briefly, on files.
//!
//! ```no_run
//! use cheliped::config::{Config, Environment};
//!
//! # async fn start() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::load(None, &Environment::from_process())?;
//! let store = config.open_store().await?;
//! let gateway = store.builder(config).start().await?;
//! # Ok(())
//! # }
//! ```

mod channels;
mod cluster;
mod environment;
mod error;
mod examine;
mod file;
mod include;
mod keys;
#[cfg(feature = "local-model")]
mod local;
mod models;
#[cfg(feature = "import")]
pub(crate) mod moving;
mod outline;
mod path;
mod reader;
mod references;
mod setup;
mod source;
mod spelling;
mod store;
pub(crate) mod token;
mod tools;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_channels::JobWebhooks;
use cheliped_delivery::Account;
use cheliped_gateway::{Gateway, GatewayBuilder, GatewayConfig, ServerConfig, Store};
use cheliped_heartbeat::HeartbeatConfig;
use cheliped_postgres::PostgresOptions;
use cheliped_providers::Provider;
use cheliped_runtimes::{CliBackend, CliConfig};
use jiff::tz::TimeZone;
use serde_json::Value;

use self::channels::Loader;
pub use self::environment::Environment;
pub use self::error::ConfigError;
use self::error::Mistake;
pub use self::examine::{Finding, Status};
use self::file::File;
pub use self::outline::Outline;
use self::source::Source;
pub use self::store::{ChosenStore, OpenStoreError};
use self::tools::{ToolSections, Tools};

/// A configuration that has been read and checked.
#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    /// The folder for the store, the generated token and the default workspace.
    pub state_dir: PathBuf,
    /// Where to listen.
    pub address: SocketAddr,
    /// Who may connect. Its token is empty if none is configured: see [`ensure_token`](Self::ensure_token).
    pub server: ServerConfig,
    /// The database to use in place of the SQLite file: see [`open_store`](Self::open_store).
    pub postgres: Option<PostgresOptions>,
    /// How the gateway behaves.
    pub gateway: GatewayConfig,
    /// One line for each setting that has no effect.
    pub warnings: Vec<String>,
    /// For telling when and how it changes.
    pub outline: Outline,
    providers: Vec<(String, Provider)>,
    #[cfg(feature = "local-model")]
    local: local::LocalModels,
    cli_backends: BTreeMap<String, CliConfig>,
    tools: Tools,
    accounts: Vec<Account>,
}

impl Config {
    /// Reads the file at `path`, else at `CHELIPED_CONFIG_PATH`, else `cheliped.json` in the state
    /// folder. Only `path` has to exist: without a file, everything has its default.
    pub fn load(path: Option<&Path>, environment: &Environment) -> Result<Self, ConfigError> {
        let file = Self::file(path, environment)?;
        let is_missing = path.is_none() && matches!(file.try_exists(), Ok(false));
        let mut tried = vec![file.clone()];
        match Self::read(&file, is_missing, environment, &mut tried) {
            Ok(mut config) => {
                config.outline.files = tried;
                Ok(config)
            }
            Err(error) => Err(ConfigError { tried, ..error }),
        }
    }

    fn read(
        file: &Path,
        is_missing: bool,
        environment: &Environment,
        tried: &mut Vec<PathBuf>,
    ) -> Result<Self, ConfigError> {
        let state_dir = environment.state_dir()?;
        let (tree, sources) = if is_missing {
            (Value::Object(Default::default()), Vec::new())
        } else {
            include::read(file, tried)?
        };

        let folder = file.parent().unwrap_or(Path::new(""));
        let mut private = Vec::new();
        let config = Self::interpret(tree, folder, state_dir, environment, &mut private);
        tried.extend_from_slice(&private);
        let mut config = config.map_err(|mistake| Source::locate(&sources, file, mistake))?;
        private.extend([config.store_path(), config.state_dir.join("token")]);
        private.iter_mut().for_each(|file| *file = environment.resolve(folder, file));
        private
            .extend(sources.iter().map(|source| environment.resolve(Path::new(""), &source.file)));
        config.tools.hide(&private);
        if is_missing && environment.get("CHELIPED_CONFIG_PATH").is_some() {
            config.warnings.push(format!(
                "{} does not exist, so every setting has its default",
                file.display()
            ));
        }
        Ok(config)
    }

    fn interpret(
        mut tree: Value,
        folder: &Path,
        state_dir: PathBuf,
        environment: &Environment,
        private: &mut Vec<PathBuf>,
    ) -> Result<Self, Mistake> {
        let (environment, unresolved) =
            references::resolve(&mut tree, folder, environment, private);
        let dropped = spelling::normalize(&mut tree);
        let explain = |mistake: Mistake| mistake.or_cause(&unresolved);
        let (mut file, mut reader) = File::read(&tree).map_err(explain)?;
        let tools = ToolSections::read(&mut reader, file.mcp).map_err(explain)?;
        let mut ignored = reader.ignored;
        let accounts = Loader { folder, environment: &environment, ignored: &mut ignored, private }
            .accounts(file.channels);
        // A secret that only an ignored setting needs may well be missing.
        if let Some(mistake) =
            unresolved.into_iter().find(|it| !ignored.iter().any(|key| it.path.starts_with(key)))
        {
            return Err(mistake);
        }
        let (accounts, mut warnings) = (accounts?, keys::judge(&tree, &ignored)?);
        warnings.extend(dropped);

        let (address, server) = file.gateway.interpret(&environment)?;
        let providers = file.models.interpret(&mut file.agents, &environment, &mut warnings)?;
        let tools = tools.interpret(folder, &environment, &providers, &mut warnings)?;
        let mut gateway = GatewayConfig::default();
        (gateway.agents, gateway.bindings, gateway.session, gateway.messages) =
            (file.agents, file.bindings, file.session, file.messages);
        (gateway.commands, gateway.access_groups) = (file.commands, file.access_groups);
        gateway.cron = file.cron;
        file.cluster.apply(&mut gateway.ledger);
        gateway.workers = file.workers;
        if gateway.workers.is_some()
            && ["/tools/exec", "/tools/web", "/agents/defaults/sandbox"]
                .iter()
                .any(|key| tree.pointer(key).is_some())
        {
            warnings.push("tools.exec, tools.web and the sandbox hold where the tools run: each worker reads them from its own config".into());
        }
        if environment.get("OPENCLAW_SKIP_CRON") == Some("1") {
            gateway.cron.enabled = Some(false);
        }
        gateway.session.time_zone = TimeZone::system();
        (gateway.budgets, gateway.tools, gateway.worker) = (file.budgets, file.tools, file.worker);
        let skill_dirs = &mut gateway.worker.skill_dirs;
        skill_dirs.extend(["~/.agents/skills".into(), state_dir.join("skills")]);
        skill_dirs.iter_mut().for_each(|skills| *skills = environment.resolve(folder, skills));
        file.cli_backends
            .values_mut()
            .for_each(|backend| environment.pass_basics(&mut backend.env));
        let agents = &mut gateway.agents;
        let workspaces = agents
            .entries
            .values_mut()
            .map(|agent| &mut agent.workspace)
            .chain([&mut agents.defaults.workspace]);
        workspaces
            .flatten()
            .for_each(|workspace| *workspace = environment.resolve(folder, workspace));
        agents.defaults.workspace.get_or_insert_with(|| state_dir.join("workspace"));
        let default = agents
            .entries
            .iter()
            .find(|(_, agent)| agent.is_default)
            .or(agents.entries.first_key_value());
        let default = default.map(|(id, _)| id.clone()).unwrap_or_default();
        agents
            .defaults
            .heartbeat
            .get_or_insert_with(|| HeartbeatConfig::new().agent_id(default.to_string()));
        Ok(Self {
            #[cfg(feature = "local-model")]
            local: local::LocalModels::named_in(
                &gateway,
                &providers,
                folder,
                &state_dir,
                &environment,
            ),
            state_dir,
            address,
            server,
            postgres: file.store.interpret(&environment)?,
            gateway,
            outline: Outline::of(&tree),
            warnings,
            providers,
            cli_backends: file.cli_backends,
            tools,
            accounts,
        })
    }

    /// The SQLite file in the state folder.
    pub fn store_path(&self) -> PathBuf {
        self.state_dir.join("state.db")
    }

    /// Creates the state folder, for its owner alone. Unless a token is configured, takes the one
    /// in the folder's file `token`, which is generated on first use.
    pub fn ensure_token(&mut self) -> std::io::Result<()> {
        token::create_private_dir(&self.state_dir)?;
        if self.server.token.expose().is_empty() {
            self.server.token = token::read_or_generate(&self.state_dir.join("token"))?;
        }
        Ok(())
    }

    /// What a remote worker brings of its own: the tools for files, the shell and the web, the CLI
    /// backends, and the folders with skills.
    pub fn into_worker(self) -> cheliped_worker::Worker {
        let mut worker = cheliped_worker::Worker::default();
        worker.configure(self.gateway.worker);
        let (files, shell, fetch) = self.tools.local();
        worker.add_plugin(files);
        worker.add_plugin(shell);
        worker.add_plugin(fetch);
        self.cli_backends
            .into_iter()
            .for_each(|(name, config)| worker.add_runtime(&name, CliBackend::new(config)));
        worker
    }

    /// A builder with the configured agents, models, tools and channels, on `store`.
    pub fn into_builder(self, store: impl Store) -> GatewayBuilder {
        let store: Arc<dyn Store> = Arc::new(store);
        let builder = Gateway::builder().job_webhooks(JobWebhooks::new(&self.gateway.cron));
        let has_workers = self.gateway.workers.is_some();
        let (files, shell, fetch) = self.tools.local();
        let builder =
            if has_workers { builder } else { builder.plugin(files).plugin(shell).plugin(fetch) };
        let builder = self.tools.add_to(builder.config(self.gateway), &store).shared_store(store);
        let builder =
            self.accounts.into_iter().fold(builder, |builder, account| builder.channel(account));
        #[cfg(feature = "local-model")]
        let builder = self.local.add_to(builder);
        let backends = self.cli_backends.into_iter();
        let builder = backends.fold(builder, |builder, (name, config)| {
            builder.runtime(&name, CliBackend::new(config))
        });
        self.providers
            .into_iter()
            .fold(builder, |builder, (name, provider)| builder.model(&name, provider))
    }
}
