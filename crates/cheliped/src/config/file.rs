//! The sections of a file, and the one of them that no other crate owns: `gateway`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use cheliped_gateway::{AgentsConfig, LoginLimit, MessagesConfig, ServerConfig};
use cheliped_protocol::wire::Token;
use cheliped_sessions::{Binding, SessionConfig};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Environment;
use super::error::Mistake;
use super::models::ModelsSection;
use super::path::KeyPath;

const DEFAULT_PORT: u16 = 18789;

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(super) struct File {
    pub(super) gateway: GatewaySection,
    pub(super) models: ModelsSection,
    pub(super) agents: AgentsConfig,
    pub(super) bindings: Vec<Binding>,
    pub(super) session: SessionConfig,
    pub(super) messages: MessagesConfig,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct GatewaySection {
    port: Option<u16>,
    bind: Bind,
    custom_bind_host: Option<IpAddr>,
    auth: Auth,
    control_ui: ControlUi,
    /// Tells OpenClaw's own command line where to look for a gateway.
    #[serde(rename = "mode")]
    _mode: IgnoredAny,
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

impl File {
    /// Also returns the keys that nothing read.
    pub(super) fn read(tree: &Value) -> Result<(Self, Vec<KeyPath>), Mistake> {
        let mut ignored = Vec::new();
        let mut note = |path: serde_ignored::Path<'_>| ignored.push(KeyPath::from(&path));
        let file =
            serde_path_to_error::deserialize(serde_ignored::Deserializer::new(tree, &mut note));
        let file = file.map_err(|error| {
            Mistake::new(error.path(), without_value(&error.inner().to_string()))
        })?;
        Ok((file, ignored))
    }
}

/// A secret in the wrong place is still a secret.
fn without_value(problem: &str) -> String {
    match problem.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((found, expected)) => {
            let expected = match expected {
                "u16" | "u32" | "u64" | "usize" | "i8" => "a whole number",
                "f64" => "a number",
                section if section.starts_with("struct ") => "an object",
                other => other,
            };
            format!(
                "expected {expected}, found {}",
                found.split([' ', '`']).next().unwrap_or_default()
            )
        }
        None => problem.into(),
    }
}

impl GatewaySection {
    pub(super) fn interpret(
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
        (server.allowed_origins, server.login_limit) =
            (self.control_ui.allowed_origins, rate_limit);
        Ok((SocketAddr::new(host, self.port.unwrap_or(DEFAULT_PORT)), server))
    }
}
