//! The sections that set up the built-in tools: `tools.exec`, `tools.web`, `tools.media`, `mcp`
//! and the media models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_gateway::{AgentsConfig, GatewayBuilder, Store};
#[cfg(feature = "mcp")]
use cheliped_mcp::{McpConfig, McpServer, SecretsKey};
#[cfg(feature = "shell")]
use cheliped_shell::Shell;
#[cfg(feature = "tools")]
use cheliped_tools::{Files, FilesConfig, WebFetch, WebFetchConfig, WebSearch};
use cheliped_worker::Worker;
use serde::Deserialize;
use serde_json::{Value, to_value};

use crate::environment::Environment;
use crate::error::Mistake;
use crate::path::KeyPath;
use crate::plugins::Plugins;
use crate::provider_type::ConfiguredProvider;
use crate::reader::Reader;
#[cfg(feature = "shell")]
use crate::shell::Shells;
use crate::transcription::{Bounded, MediaSection};

/// The file in the state folder that holds the key for stored logins.
pub(crate) const SECRETS_KEY_FILE: &str = "secrets.key";
const SECRETS_KEY_VARIABLE: &str = "CHELIPED_SECRETS_KEY";

/// The keys of `tools` that belong to adapters.
#[derive(Deserialize, Default)]
#[serde(default)]
struct AdapterTools {
    web: Web,
    media: MediaSection,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Web {
    #[cfg(feature = "tools")]
    fetch: WebFetchConfig,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct McpSection {
    #[cfg(feature = "mcp")]
    servers: BTreeMap<String, McpConfig>,
}

/// The keys of `agents.defaults` that are about tools.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ToolDefaults {
    #[cfg(feature = "providers")]
    media_models: crate::media::MediaModels,
}

/// The tools' sections as they were written.
pub(crate) struct ToolSections {
    adapters: AdapterTools,
    defaults: ToolDefaults,
    mcp: McpSection,
    #[cfg(feature = "shell")]
    shells: Shells,
    #[cfg(feature = "tools")]
    search: Option<WebSearch>,
}

#[derive(Debug)]
pub(crate) struct Tools {
    #[cfg(feature = "tools")]
    files: FilesConfig,
    #[cfg(feature = "shell")]
    pub(crate) shells: Shells,
    #[cfg(feature = "tools")]
    search: Option<WebSearch>,
    transcribers: Vec<Bounded>,
    #[cfg(feature = "tools")]
    fetch: WebFetchConfig,
    #[cfg(feature = "mcp")]
    servers: Vec<McpServer>,
    #[cfg(feature = "providers")]
    media: Vec<cheliped_worker::Generate>,
}

impl ToolSections {
    pub(crate) fn read(
        reader: &mut Reader<'_>,
        mcp: McpSection,
        agents: &AgentsConfig,
        plugins: &Plugins,
        folder: &Path,
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Mistake> {
        let adapters = reader.more(&["tools"].into())?;
        let defaults = reader.more(&["agents", "defaults"].into())?;
        Ok(Self {
            adapters,
            defaults,
            mcp,
            #[cfg(feature = "shell")]
            shells: Shells::read(reader, agents, folder, environment)?,
            #[cfg(feature = "tools")]
            search: crate::search::read(reader, plugins, environment, warnings)?,
        })
    }

    pub(crate) fn interpret(
        self,
        folder: &Path,
        state_dir: &Path,
        environment: &Environment,
        providers: &[ConfiguredProvider],
        warnings: &mut Vec<String>,
    ) -> Result<Tools, Mistake> {
        Ok(Tools {
            #[cfg(feature = "tools")]
            files: {
                let mut files = FilesConfig::default();
                files.home = environment.home().map(Into::into);
                files.pdf.clone_from(&environment.pdf_reader);
                files
            },
            #[cfg(feature = "shell")]
            shells: self.shells,
            #[cfg(feature = "tools")]
            search: self.search,
            transcribers: self.adapters.media.transcribers(providers, environment, warnings),
            #[cfg(feature = "tools")]
            fetch: {
                let mut fetch = self.adapters.web.fetch;
                fetch.pdf.clone_from(&environment.pdf_reader);
                fetch
            },
            #[cfg(feature = "mcp")]
            servers: self.mcp.interpret(folder, state_dir, environment)?,
            #[cfg(feature = "providers")]
            media: self.defaults.media_models.tools(providers, warnings),
        })
    }
}

#[cfg(feature = "mcp")]
impl McpSection {
    fn interpret(
        self,
        folder: &Path,
        state_dir: &Path,
        environment: &Environment,
    ) -> Result<Vec<McpServer>, Mistake> {
        let secrets_key = match environment.get(SECRETS_KEY_VARIABLE) {
            Some(secret) => SecretsKey::new(secret)
                .map_err(|error| Mistake::new([SECRETS_KEY_VARIABLE], error.reason))?,
            None => SecretsKey::file(state_dir.join(SECRETS_KEY_FILE)),
        };
        let server = |(name, mut config): (String, McpConfig)| {
            if config.command.is_some() {
                environment.pass_basics(&mut config.env);
                config.cwd = config.cwd.map(|cwd| environment.resolve(folder, &cwd));
            }
            let path = KeyPath::from(["mcp", "servers", &name]);
            let server = McpServer::new(&name, config);
            server.map(|server| server.secrets_key(secrets_key.clone())).map_err(|error| {
                Mistake::new(
                    error.key.split('.').fold(path, |path, key| path.key(key)),
                    error.reason,
                )
            })
        };
        self.servers.into_iter().map(server).collect()
    }
}

impl Tools {
    /// Keeps every tool away from `private`.
    pub(crate) fn hide(&mut self, private: &[PathBuf]) {
        #[cfg(feature = "tools")]
        self.files.private.extend_from_slice(private);
        #[cfg(feature = "shell")]
        self.shells.hide(private);
    }

    /// The folders of programs that commands have besides those of `PATH`.
    pub(crate) fn program_dirs(&self) -> &[PathBuf] {
        #[cfg(feature = "shell")]
        return &self.shells.general.path_prepend;
        #[cfg(not(feature = "shell"))]
        &[]
    }

    /// Returns the settings that hold on remote workers too, by plugin name. Where the file's `tree`
    /// has no section for a plugin, each worker follows its own config alone.
    pub(crate) fn limits(&self, tree: &Value) -> Result<BTreeMap<String, Value>, Mistake> {
        let has = |section: &str| tree.pointer(section).is_some();
        let unsendable = |error: serde_json::Error| Mistake::new(["tools"], error.to_string());
        let mut limits = BTreeMap::new();
        #[cfg(feature = "shell")]
        if has("/tools/exec") || has("/agents/defaults/sandbox") {
            limits.insert(Shell::NAME.into(), to_value(&self.shells.general).map_err(unsendable)?);
        }
        #[cfg(feature = "shell")]
        for (name, shell) in self.shells.of_agents() {
            limits.insert(name, to_value(shell).map_err(unsendable)?);
        }
        #[cfg(feature = "tools")]
        if has("/tools/web/fetch") {
            limits.insert(WebFetch::NAME.into(), to_value(&self.fetch).map_err(unsendable)?);
        }
        Ok(limits)
    }

    /// Adds the tools that run wherever turns do, for a gateway that runs its own turns.
    pub(crate) fn add_local_to(&self, builder: GatewayBuilder) -> GatewayBuilder {
        #[cfg(feature = "tools")]
        let builder = builder.plugin(Files::new(self.files.clone()));
        #[cfg(feature = "shell")]
        let builder = builder.plugin(self.shells.plugin());
        #[cfg(feature = "tools")]
        let builder = builder.plugin(WebFetch::new(self.fetch.clone()));
        builder
    }

    /// Adds the tools that run wherever turns do, for a remote worker.
    pub(crate) fn add_local_to_worker(&self, worker: &mut Worker) {
        #[cfg(feature = "tools")]
        worker.add_plugin(Files::new(self.files.clone()));
        #[cfg(feature = "shell")]
        worker.add_plugin(self.shells.plugin());
        #[cfg(feature = "tools")]
        worker.add_plugin(WebFetch::new(self.fetch.clone()));
    }

    /// Adds the tools that stay on the gateway, because they have secrets.
    pub(crate) fn add_to(self, builder: GatewayBuilder, store: &Arc<dyn Store>) -> GatewayBuilder {
        let builder = self
            .transcribers
            .into_iter()
            .fold(builder.gateway_tools(), GatewayBuilder::transcriber);
        #[cfg(feature = "tools")]
        let builder = self.search.into_iter().fold(builder, GatewayBuilder::tool);
        #[cfg(feature = "mcp")]
        let builder = (self.servers.into_iter())
            .fold(builder, |builder, server| builder.plugin(server.records(store.clone())));
        #[cfg(feature = "providers")]
        let builder = self.media.into_iter().fold(builder, GatewayBuilder::tool);
        builder
    }
}
