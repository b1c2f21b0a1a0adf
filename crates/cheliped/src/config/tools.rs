//! The sections that set up the built-in tools: `tools.exec`, `tools.web`, `mcp` and the media models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_gateway::{GatewayBuilder, Store};
use cheliped_mcp::{McpConfig, McpServer, SecretsKey};
use cheliped_protocol::ModelRef;
use cheliped_providers::Provider;
use cheliped_shell::{Shell, ShellConfig};
use cheliped_tools::{Files, FilesConfig, WebFetch, WebFetchConfig};
use cheliped_worker::{Generate, MediaKind, MediaPrices};
use serde::Deserialize;
use serde_json::{Value, to_value};

use super::Environment;
use super::error::Mistake;
use super::path::KeyPath;
use super::reader::Reader;

/// The file in the state folder that holds the key for stored logins.
pub(super) const SECRETS_KEY_FILE: &str = "secrets.key";
const SECRETS_KEY_VARIABLE: &str = "CHELIPED_SECRETS_KEY";

#[derive(Deserialize, Default)]
#[serde(default)]
struct Adapters {
    exec: ShellConfig,
    web: Web,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Web {
    fetch: WebFetchConfig,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(super) struct McpSection {
    servers: BTreeMap<String, McpConfig>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Defaults {
    media_models: MediaModels,
    sandbox: OpenClawSandbox,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct MediaModels {
    image: Option<Choice>,
    speech: Option<Choice>,
    voice: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "\"provider/model\", or an object with `primary`")]
struct Choice {
    primary: ModelRef,
    cost: Option<MediaPrices>,
}

/// Asks for containers. Ours is on in any case, so this can only narrow it.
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

/// The sections as they were written.
pub(super) struct ToolSections(Adapters, Defaults, McpSection);

#[derive(Debug)]
pub(super) struct Tools {
    files: FilesConfig,
    pub(super) shell: ShellConfig,
    fetch: WebFetchConfig,
    servers: Vec<McpServer>,
    media: Vec<Generate>,
}

impl ToolSections {
    pub(super) fn read(reader: &mut Reader<'_>, mcp: McpSection) -> Result<Self, Mistake> {
        Ok(Self(reader.more(&["tools"].into())?, reader.more(&["agents", "defaults"].into())?, mcp))
    }

    pub(super) fn interpret(
        self,
        folder: &Path,
        state_dir: &Path,
        environment: &Environment,
        providers: &[(String, Provider)],
        warnings: &mut Vec<String>,
    ) -> Result<Tools, Mistake> {
        let Self(Adapters { exec: mut shell, web }, Defaults { media_models, sandbox }, mcp) = self;
        let paths =
            [&mut shell.path_prepend, &mut shell.sandbox.readable, &mut shell.sandbox.writable];
        for path in paths.into_iter().flatten().chain([&mut shell.temp_dir]) {
            *path = environment.resolve(folder, path);
        }
        let variables = ["PATH", "LANG", "TZ"].into_iter();
        shell.env = variables
            .filter_map(|name| Some((name.into(), environment.get(name)?.into())))
            .collect();
        shell.launcher.clone_from(&environment.launcher);
        sandbox.narrow(&mut shell)?;

        let mut files = FilesConfig::default();
        files.home = environment.home().map(Into::into);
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
        Ok(Tools {
            servers: mcp.servers.into_iter().map(server).collect::<Result<_, _>>()?,
            media: media_models.tools(providers, warnings),
            fetch: web.fetch,
            files,
            shell,
        })
    }
}

impl OpenClawSandbox {
    fn narrow(self, shell: &mut ShellConfig) -> Result<(), Mistake> {
        if self.mode.is_none_or(|mode| mode == "off") {
            return Ok(());
        }
        // Without the key, OpenClaw's commands do not see the workspace.
        if self.workspace_access.as_deref() != Some("rw") {
            let why = "this restriction is not supported: commands can change the workspace; use \"rw\", or deny exec";
            return Err(Mistake::new(["agents", "defaults", "sandbox", "workspaceAccess"], why));
        }
        shell.sandbox.enabled = true;
        shell.sandbox.network &= self.docker.network.is_some_and(|network| network != "none");
        Ok(())
    }
}

impl MediaModels {
    fn tools(self, providers: &[(String, Provider)], warnings: &mut Vec<String>) -> Vec<Generate> {
        let mut tools = Vec::new();
        for (key, kind, choice) in
            [("image", MediaKind::Image, self.image), ("speech", MediaKind::Speech, self.speech)]
        {
            let Some(Choice { primary: model, cost }) = choice else { continue };
            match providers.iter().find(|(name, _)| name.eq_ignore_ascii_case(&model.provider)) {
                Some((_, provider)) => {
                    let provider = self.voice.iter().fold(provider.clone(), |provider, voice| provider.voice(voice));
                    tools.push(Generate::new(kind, provider, model.model).prices(cost));
                }
                None => warnings.push(format!("agents.defaults.mediaModels.{key} is ignored: there is no provider {}, or it has no key", model.provider)),
            }
        }
        tools
    }
}

impl Tools {
    /// Keeps every tool away from `private`.
    pub(super) fn hide(&mut self, private: &[PathBuf]) {
        self.files.private.extend_from_slice(private);
        self.shell.private.extend_from_slice(private);
    }

    /// The settings that hold on remote workers too, by plugin name. Where the file's `tree` has no
    /// section for a plugin, each worker follows its own config alone.
    pub(super) fn limits(&self, tree: &Value) -> Result<BTreeMap<String, Value>, Mistake> {
        let has = |section| tree.pointer(section).is_some();
        let unsendable = |error: serde_json::Error| Mistake::new(["tools"], error.to_string());
        let mut limits = BTreeMap::new();
        if has("/tools/exec") || has("/agents/defaults/sandbox") {
            limits.insert(Shell::NAME.into(), to_value(&self.shell).map_err(unsendable)?);
        }
        if has("/tools/web/fetch") {
            limits.insert(WebFetch::NAME.into(), to_value(&self.fetch).map_err(unsendable)?);
        }
        Ok(limits)
    }

    /// Those that run wherever turns do.
    pub(super) fn local(&self) -> (Files, Shell, WebFetch) {
        (
            Files::new(self.files.clone()),
            Shell::new(self.shell.clone()),
            WebFetch::new(self.fetch.clone()),
        )
    }

    /// Adds the others, which have secrets.
    pub(super) fn add_to(self, builder: GatewayBuilder, store: &Arc<dyn Store>) -> GatewayBuilder {
        let builder = builder.gateway_tools();
        let builder = self
            .servers
            .into_iter()
            .fold(builder, |builder, server| builder.plugin(server.records(store.clone())));
        self.media.into_iter().fold(builder, GatewayBuilder::tool)
    }
}
