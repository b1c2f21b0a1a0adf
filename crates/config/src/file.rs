//! The sections of a file, and its `gateway` section.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use cheliped_gateway::{
    AccessGroup, AgentsConfig, Budgets, CommandsConfig, LoginLimit, MessagesConfig, ModelConfig,
    ServerConfig, ToolsConfig,
};
use cheliped_sessions::{Binding, SessionConfig};
use cheliped_types::Token;
use cheliped_worker::{SkillsConfig, WorkerConfig};
use serde::Deserialize;
use serde_json::Value;

use crate::backends::Backends;
use crate::channels::ChannelsSection;
use crate::environment::Environment;
use crate::error::Mistake;
use crate::models::ModelsSection;
use crate::path::KeyPath;
use crate::reader::Reader;
use crate::store::StoreSection;
use crate::tools::McpSection;

const DEFAULT_PORT: u16 = 18789;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct File {
    pub(crate) gateway: GatewaySection,
    pub(crate) store: StoreSection,
    pub(crate) models: ModelsSection,
    pub(crate) agents: AgentsConfig,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) session: SessionConfig,
    pub(crate) messages: MessagesConfig,
    pub(crate) budgets: Budgets,
    #[cfg(feature = "cron")]
    pub(crate) cron: cheliped_cron::CronConfig,
    pub(crate) cluster: crate::cluster::ClusterSection,
    pub(crate) workers: Option<cheliped_gateway::WorkersConfig>,
    pub(crate) tools: ToolsConfig,
    pub(crate) mcp: McpSection,
    skills: SkillsConfig,
    pub(crate) channels: ChannelsSection,
    pub(crate) commands: CommandsConfig,
    pub(crate) access_groups: BTreeMap<String, AccessGroup>,
    #[serde(skip)]
    pub(crate) worker: WorkerConfig,
    #[serde(skip)]
    pub(crate) backends: Backends,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct GatewaySection {
    port: Option<u16>,
    bind: Bind,
    custom_bind_host: Option<IpAddr>,
    auth: Auth,
    control_ui: ControlUi,
    http: Http,
    /// Tells OpenClaw's own command line where to look for a gateway.
    #[serde(rename = "mode")]
    _mode: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "lowercase")]
enum Bind {
    #[default]
    #[serde(alias = "auto")]
    Loopback,
    Lan,
    Custom,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Auth {
    mode: Option<AuthMode>,
    token: Option<Token>,
    password: Option<Token>,
    rate_limit: LoginLimit,
}

/// There is always a secret, so OpenClaw's `none` and `trusted-proxy` are refused.
#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
enum AuthMode {
    Token,
    Password,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ControlUi {
    allowed_origins: Vec<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Http {
    endpoints: Endpoints,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Endpoints {
    chat_completions: Endpoint,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Endpoint {
    enabled: bool,
}

impl File {
    /// Several crates share some sections, each reading its own keys.
    pub(crate) fn read(tree: &Value) -> Result<(Self, Reader<'_>), Mistake> {
        let defaults = KeyPath::from(["agents", "defaults"]);
        let (mut file, mut reader) = Reader::first::<Self>(tree)?;
        file.worker = reader.more(&defaults)?;
        file.backends = reader.more(&defaults)?;
        file.worker.skills = std::mem::take(&mut file.skills);
        file.tools.policy = reader.more(&["tools"].into())?;
        file.tools.rules = reader.more(&["tools"].into())?;
        for (id, agent) in &mut file.agents.entries {
            agent.tool_rules = reader.more(&["agents", "entries", id.name(), "tools"].into())?;
        }
        // These take a string or an object, through a visitor that hides the object's fields.
        for section in ["defaults.model", "defaults.subagents.model", "entries.*.model"] {
            reader.schema.add::<ModelConfig>(KeyPath::dotted(&format!("agents.{section}")));
        }
        Ok((file, reader))
    }
}

impl GatewaySection {
    pub(crate) fn interpret(
        self,
        environment: &Environment,
    ) -> Result<(SocketAddr, ServerConfig), Mistake> {
        let host = match self.bind {
            Bind::Loopback => Ipv4Addr::LOCALHOST.into(),
            Bind::Lan => Ipv4Addr::UNSPECIFIED.into(),
            Bind::Custom => self.custom_bind_host.ok_or_else(|| {
                Mistake::new(["gateway", "bind"], "\"custom\" needs gateway.customBindHost")
            })?,
        };
        let Auth { mode, token, password, rate_limit } = self.auth;
        let secret = match mode {
            Some(AuthMode::Password) => Some(password.ok_or_else(|| {
                Mistake::new(
                    ["gateway", "auth", "mode"],
                    "\"password\" needs gateway.auth.password",
                )
            })?),
            Some(AuthMode::Token) => token,
            None => token.or(password),
        };
        let secret =
            secret.as_ref().map(Token::expose).or(environment.get("CHELIPED_GATEWAY_TOKEN"));
        let mut server = ServerConfig::new(secret.unwrap_or_default().trim());
        server.allowed_origins = self.control_ui.allowed_origins;
        server.login_limit = rate_limit;
        server.chat_completions = self.http.endpoints.chat_completions.enabled;
        Ok((SocketAddr::new(host, self.port.unwrap_or(DEFAULT_PORT)), server))
    }
}
