//! The sections that set up the built-in tools: `tools.exec`, `tools.web`, `mcp` and the media models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_gateway::{GatewayBuilder, Store};
#[cfg(feature = "mcp")]
use cheliped_mcp::{McpConfig, McpServer, SecretsKey};
#[cfg(feature = "shell")]
use cheliped_shell::{Shell, ShellConfig};
#[cfg(feature = "tools")]
use cheliped_tools::{Files, FilesConfig, WebFetch, WebFetchConfig};
use cheliped_worker::Worker;
use serde::Deserialize;
use serde_json::{Value, to_value};

use crate::environment::Environment;
use crate::error::Mistake;
use crate::path::KeyPath;
use crate::provider_type::ConfiguredProvider;
use crate::reader::Reader;

/// The file in the state folder that holds the key for stored logins.
pub(crate) const SECRETS_KEY_FILE: &str = "secrets.key";
const SECRETS_KEY_VARIABLE: &str = "CHELIPED_SECRETS_KEY";

/// The keys of `tools` that belong to adapters.
#[derive(Deserialize, Default)]
#[serde(default)]
struct AdapterTools {
    #[cfg(feature = "shell")]
    exec: ShellConfig,
    web: Web,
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
    sandbox: OpenClawSandbox,
}

/// OpenClaw's request for containers. Our sandbox is on in any case, so this can only narrow it.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct OpenClawSandbox {
    mode: Option<String>,
    workspace_access: Option<String>,
    docker: Docker,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Docker {
    network: Option<String>,
}

/// The tools' sections as they were written.
pub(crate) struct ToolSections {
    adapters: AdapterTools,
    defaults: ToolDefaults,
    mcp: McpSection,
}

#[derive(Debug)]
pub(crate) struct Tools {
    #[cfg(feature = "tools")]
    files: FilesConfig,
    #[cfg(feature = "shell")]
    pub(crate) shell: ShellConfig,
    #[cfg(feature = "tools")]
    fetch: WebFetchConfig,
    #[cfg(feature = "mcp")]
    servers: Vec<McpServer>,
    #[cfg(feature = "providers")]
    media: Vec<cheliped_worker::Generate>,
}

impl ToolSections {
    pub(crate) fn read(reader: &mut Reader<'_>, mcp: McpSection) -> Result<Self, Mistake> {
        let adapters = reader.more(&["tools"].into())?;
        let defaults = reader.more(&["agents", "defaults"].into())?;
        Ok(Self { adapters, defaults, mcp })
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
                files
            },
            #[cfg(feature = "shell")]
            shell: self.defaults.sandbox.narrow(locate(self.adapters.exec, folder, environment))?,
            #[cfg(feature = "tools")]
            fetch: self.adapters.web.fetch,
            #[cfg(feature = "mcp")]
            servers: self.mcp.interpret(folder, state_dir, environment)?,
            #[cfg(feature = "providers")]
            media: self.defaults.media_models.tools(providers, warnings),
        })
    }
}

/// Makes the paths of `shell` absolute, and gives it what it needs of `environment`.
#[cfg(feature = "shell")]
fn locate(mut shell: ShellConfig, folder: &Path, environment: &Environment) -> ShellConfig {
    let paths = [&mut shell.path_prepend, &mut shell.sandbox.readable, &mut shell.sandbox.writable];
    for path in paths.into_iter().flatten().chain([&mut shell.temp_dir]) {
        *path = environment.resolve(folder, path);
    }
    let variables = ["PATH", "LANG", "TZ"].into_iter();
    shell.env =
        variables.filter_map(|name| Some((name.into(), environment.get(name)?.into()))).collect();
    shell.launcher.clone_from(&environment.launcher);
    shell
}

#[cfg(feature = "shell")]
impl OpenClawSandbox {
    fn narrow(self, mut shell: ShellConfig) -> Result<ShellConfig, Mistake> {
        if self.mode.is_none_or(|mode| mode == "off") {
            return Ok(shell);
        }
        // Without the key, OpenClaw's commands do not see the workspace.
        if self.workspace_access.as_deref() != Some("rw") {
            let why = "this restriction is not supported: commands can change the workspace; use \"rw\", or deny exec";
            return Err(Mistake::new(["agents", "defaults", "sandbox", "workspaceAccess"], why));
        }
        shell.sandbox.enabled = true;
        shell.sandbox.network &= self.docker.network.is_some_and(|network| network != "none");
        Ok(shell)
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
        self.shell.private.extend_from_slice(private);
    }

    /// Returns the settings that hold on remote workers too, by plugin name. Where the file's `tree`
    /// has no section for a plugin, each worker follows its own config alone.
    pub(crate) fn limits(&self, tree: &Value) -> Result<BTreeMap<String, Value>, Mistake> {
        let has = |section: &str| tree.pointer(section).is_some();
        let unsendable = |error: serde_json::Error| Mistake::new(["tools"], error.to_string());
        let mut limits = BTreeMap::new();
        #[cfg(feature = "shell")]
        if has("/tools/exec") || has("/agents/defaults/sandbox") {
            limits.insert(Shell::NAME.into(), to_value(&self.shell).map_err(unsendable)?);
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
        let builder = builder.plugin(Shell::new(self.shell.clone()));
        #[cfg(feature = "tools")]
        let builder = builder.plugin(WebFetch::new(self.fetch.clone()));
        builder
    }

    /// Adds the tools that run wherever turns do, for a remote worker.
    pub(crate) fn add_local_to_worker(&self, worker: &mut Worker) {
        #[cfg(feature = "tools")]
        worker.add_plugin(Files::new(self.files.clone()));
        #[cfg(feature = "shell")]
        worker.add_plugin(Shell::new(self.shell.clone()));
        #[cfg(feature = "tools")]
        worker.add_plugin(WebFetch::new(self.fetch.clone()));
    }

    /// Adds the tools that stay on the gateway, because they have secrets.
    pub(crate) fn add_to(self, builder: GatewayBuilder, store: &Arc<dyn Store>) -> GatewayBuilder {
        let builder = builder.gateway_tools();
        #[cfg(feature = "mcp")]
        let builder = (self.servers.into_iter())
            .fold(builder, |builder, server| builder.plugin(server.records(store.clone())));
        #[cfg(feature = "providers")]
        let builder = self.media.into_iter().fold(builder, GatewayBuilder::tool);
        builder
    }
}
