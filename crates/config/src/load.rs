//! From the files and the environment to a [`Config`].

use std::path::{Path, PathBuf};

use cheliped_gateway::{AgentsConfig, GatewayConfig};
use cheliped_heartbeat::HeartbeatConfig;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::channels::ChannelLoader;
use crate::error::Mistake;
use crate::file::File;
use crate::path::KeyPath;
use crate::plugins::Plugins;
use crate::restrictions::Restrictions;
use crate::server::Serving;
use crate::source::Source;
use crate::tools::{SECRETS_KEY_FILE, ToolSections};
use crate::{
    Config, ConfigError, Environment, Outline, dotenv, features, include, keys, mistakes,
    model_settings, references, skills, spelling,
};

/// The sections whose features can wait for a missing key, while all else works.
const OPTIONAL: [&str; 4] =
    ["skills.entries", "tools.web.search", "plugins.entries.brave", "plugins.entries.searxng"];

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
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or parsed, if a key or a value is wrong, or if a setting
    /// cannot be honoured. [`ConfigError::all`] lists every mistake that was found.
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

        let shown = crate::shown::snapshot(file, !is_missing, tree.clone());
        let folder = file.parent().unwrap_or(Path::new(""));
        let mut private = vec![state_dir.join(dotenv::FILE)];
        let config = environment.with_dotenv(&state_dir).map(|environment| {
            Self::interpret(tree, folder, state_dir, &environment, &mut private)
        });
        tried.extend_from_slice(&private);
        let mut config = config?.map_err(|found| Source::locate_all(&sources, file, found))?;
        config.shown = Some(shown);
        private.extend([config.store_path(), config.state_dir.join("token")]);
        private.push(config.state_dir.join(SECRETS_KEY_FILE));
        private.extend(config.tls.as_ref().map(|files| files.key.clone()));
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

    pub(crate) fn interpret(
        mut tree: Value,
        folder: &Path,
        state_dir: PathBuf,
        environment: &Environment,
        private: &mut Vec<PathBuf>,
    ) -> Result<Self, Vec<Mistake>> {
        let unbuilt = features::remove_unbuilt(&mut tree, &environment.adapters);
        let (environment, mut unresolved) =
            references::resolve(&mut tree, folder, environment, private);
        let is_optional = |it: &mut Mistake| {
            OPTIONAL.iter().any(|section| it.path.starts_with(&KeyPath::dotted(section)))
        };
        let missing = Vec::from_iter(unresolved.extract_if(.., is_optional));
        missing.iter().for_each(|it| drop(it.path.remove(&mut tree)));
        spelling::normalize(&mut tree);
        mistakes::gather(tree, &unresolved, |tree, found| {
            found.extend_from_slice(&unbuilt);
            let context = Context {
                folder,
                state_dir: &state_dir,
                environment: &environment,
                unresolved: &unresolved,
            };
            let mut config = Self::assemble(tree, context, private, found)?;
            config.warnings.extend(
                missing.iter().map(|it| format!("{} is left out: {}", it.path, it.problem)),
            );
            Ok(config)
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
        let restrictions: Restrictions = reader.more(&KeyPath::default())?;
        let plugins = Plugins::read(tree)?;
        let providers = file.models.read(&mut reader, &file.agents, &environment, &plugins)?;
        let mut warnings = model_settings::check(&mut reader, &file.backends, mistakes)?;
        let tools = ToolSections::read(
            &mut reader,
            file.mcp,
            &file.agents,
            &plugins,
            folder,
            &environment,
            &mut warnings,
        )?;
        let loader = ChannelLoader {
            folder,
            environment: &environment,
            reader: &mut reader,
            private,
            mistakes,
        };
        let channels = loader.load(&file.channels)?;
        // A secret that only an ignored setting needs may well be missing.
        let unused = reader.ignored.iter().chain(&channels.disabled);
        let is_needed = |it: &&Mistake| !unused.clone().any(|key| it.path.starts_with(key));
        mistakes.extend(unresolved.iter().filter(is_needed).cloned());
        // Nothing is sent to a provider that is left out, so its keys cannot matter.
        let left_out = providers.left_out();
        (reader.ignored)
            .retain(|key| !left_out.iter().any(|(provider, _)| key.starts_with(provider)));
        warnings.extend(keys::judge(&reader, mistakes));
        warnings.extend(left_out.iter().map(|(path, why)| format!("{path} is left out: {why}")));

        let Serving { address, tls, server, endpoints } =
            file.gateway.interpret(file.hooks, folder, &state_dir, &environment, &mut warnings)?;
        let providers = providers.make(&mut file.agents, &environment)?;
        let tools = tools.interpret(folder, &state_dir, &environment, &providers, &mut warnings)?;
        let mut gateway = GatewayConfig::default();
        gateway.agents = file.agents;
        gateway.bindings = file.bindings;
        gateway.session = file.session;
        gateway.session.time_zone = TimeZone::system();
        gateway.messages = file.messages;
        gateway.commands = file.commands;
        gateway.access_groups = file.access_groups;
        gateway.workers = file.workers;
        gateway.budgets = file.budgets;
        gateway.tools = file.tools;
        gateway.worker = file.worker;
        file.cluster.apply(&mut gateway.ledger);
        #[cfg(feature = "cron")]
        {
            gateway.cron = file.cron;
            if environment.get("OPENCLAW_SKIP_CRON") == Some("1") {
                gateway.cron.enabled = Some(false);
            }
        }
        restrictions.apply(&mut gateway, &channels, &plugins, mistakes);
        if gateway.workers.is_some() {
            gateway.worker.plugin_limits = tools.limits(tree)?.into();
        }
        file.backends.pass_basics(&environment);
        complete_agents(&mut gateway.agents, context);
        let mut outline = Outline::of(tree);
        for (key, token) in &channels.file_tokens {
            outline.add_secret(key, token);
        }
        for (name, value) in environment.variables.configured() {
            outline.add_secret(&["env", name].into(), &value);
        }
        #[cfg(not(feature = "postgres"))]
        file.store.refuse(&environment)?;
        #[cfg(feature = "postgres")]
        let postgres = file.store.interpret(&environment)?;
        // Read here, so that it is not among the unread variables, which commands get.
        #[cfg(feature = "local-model")]
        let hub_token = environment.get("HF_TOKEN");
        skills::complete(
            &mut gateway.worker,
            tree,
            folder,
            &state_dir,
            tools.program_dirs(),
            &environment,
        );
        Ok(Self {
            #[cfg(feature = "local-model")]
            local: crate::local::LocalModels::named_in(
                &gateway,
                &providers,
                folder,
                crate::local::hub(&state_dir, hub_token, &environment),
                &environment,
            ),
            state_dir,
            address,
            tls,
            server,
            endpoints,
            shown: None,
            #[cfg(feature = "postgres")]
            postgres,
            gateway,
            outline,
            warnings,
            providers,
            backends: file.backends,
            tools,
            accounts: channels.accounts,
        })
    }
}

/// Makes the agents' folders absolute, and fills in the default workspace and heartbeat.
fn complete_agents(agents: &mut AgentsConfig, context: Context<'_>) {
    let Context { folder, state_dir, environment, .. } = context;
    let workspaces = agents
        .entries
        .values_mut()
        .map(|agent| &mut agent.workspace)
        .chain([&mut agents.defaults.workspace]);
    workspaces.flatten().for_each(|workspace| *workspace = environment.resolve(folder, workspace));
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
}
