//! From the files and the environment to a [`Config`].

use std::path::{Path, PathBuf};

use cheliped_gateway::GatewayConfig;
use cheliped_heartbeat::HeartbeatConfig;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::channels::Loader;
use super::error::Mistake;
use super::file::File;
use super::path::KeyPath;
use super::plugins::Plugins;
use super::restrictions::Restrictions;
use super::source::Source;
use super::tools::{SECRETS_KEY_FILE, ToolSections};
use super::{
    Config, ConfigError, Environment, Outline, include, keys, mistakes, model_settings, references,
    spelling,
};

/// What a file is read against.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// The folder at which relative paths start.
    folder: &'a Path,
    state_dir: &'a Path,
    environment: &'a Environment,
    /// The references that led nowhere.
    unresolved: &'a [Mistake],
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
        let mut config = config.map_err(|found| Source::locate_all(&sources, file, found))?;
        private.extend([config.store_path(), config.state_dir.join("token")]);
        private.push(config.state_dir.join(SECRETS_KEY_FILE));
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

    pub(super) fn interpret(
        mut tree: Value,
        folder: &Path,
        state_dir: PathBuf,
        environment: &Environment,
        private: &mut Vec<PathBuf>,
    ) -> Result<Self, Vec<Mistake>> {
        let (environment, unresolved) =
            references::resolve(&mut tree, folder, environment, private);
        spelling::normalize(&mut tree);
        mistakes::gather(tree, &unresolved, |tree, found| {
            let context = Context {
                folder,
                state_dir: &state_dir,
                environment: &environment,
                unresolved: &unresolved,
            };
            Self::assemble(tree, context, private, found)
        })
    }

    /// Fails with the first mistake that it cannot read past, and adds the others to `mistakes`.
    fn assemble(
        tree: &Value,
        context: Context<'_>,
        private: &mut Vec<PathBuf>,
        mistakes: &mut Vec<Mistake>,
    ) -> Result<Self, Mistake> {
        let Context { folder, state_dir, environment, unresolved } = context;
        let state_dir = state_dir.to_owned();
        let environment = environment.clone();
        let (mut file, mut reader) = File::read(tree)?;
        let tools = ToolSections::read(&mut reader, file.mcp)?;
        let restrictions: Restrictions = reader.more(&KeyPath::default())?;
        let plugins = Plugins::read(tree)?;
        file.models.read_servers(&mut reader)?;
        let mut warnings = model_settings::check(&mut reader, &file.cli_backends, mistakes)?;
        let mut ignored = reader.ignored;
        let loader = Loader {
            folder,
            environment: &environment,
            ignored: &mut ignored,
            private,
            mistakes,
            muted: Vec::new(),
        };
        let channels = loader.accounts(file.channels)?;
        // A secret that only an ignored setting needs may well be missing.
        let is_needed = |it: &&Mistake| !ignored.iter().any(|key| it.path.starts_with(key));
        mistakes.extend(unresolved.iter().filter(is_needed).cloned());
        // Nothing is sent to a provider that is left out, so its keys cannot matter.
        let left_out = file.models.left_out();
        ignored.retain(|key| !left_out.iter().any(|(provider, _)| key.starts_with(provider)));
        warnings.extend(keys::judge(tree, &ignored, mistakes));
        warnings.extend(left_out.iter().map(|(path, why)| format!("{path} is left out: {why}")));

        let (address, server) = file.gateway.interpret(&environment)?;
        let providers = file.models.interpret(&mut file.agents, &environment, &plugins)?;
        let tools = tools.interpret(folder, &state_dir, &environment, &providers, &mut warnings)?;
        let mut gateway = GatewayConfig::default();
        (gateway.agents, gateway.bindings, gateway.session, gateway.messages) =
            (file.agents, file.bindings, file.session, file.messages);
        (gateway.commands, gateway.access_groups) = (file.commands, file.access_groups);
        gateway.cron = file.cron;
        file.cluster.apply(&mut gateway.ledger);
        gateway.workers = file.workers;
        if environment.get("OPENCLAW_SKIP_CRON") == Some("1") {
            gateway.cron.enabled = Some(false);
        }
        gateway.session.time_zone = TimeZone::system();
        (gateway.budgets, gateway.tools, gateway.worker) = (file.budgets, file.tools, file.worker);
        restrictions.apply(&mut gateway, &channels, &plugins, mistakes);
        if gateway.workers.is_some() {
            gateway.worker.plugin_limits = tools.limits(tree)?.into();
        }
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
        let guests = agents.entries.values_mut().filter_map(|agent| agent.guests.as_mut());
        for shared in guests.chain([&mut agents.defaults.guests]).flat_map(|it| &mut it.readable) {
            *shared = environment.resolve(folder, shared);
        }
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
            local: super::local::LocalModels::named_in(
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
            outline: Outline::of(tree),
            warnings,
            providers,
            cli_backends: file.cli_backends,
            tools,
            accounts: channels.accounts,
        })
    }
}
