//! The sections of a file, and the one of them that no other crate owns: `gateway`.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use cheliped_gateway::{AgentsConfig, Budgets, LoginLimit, MessagesConfig, ServerConfig};
use cheliped_protocol::wire::Token;
use cheliped_runtimes::CliConfig;
use cheliped_sessions::{Binding, SessionConfig};
use cheliped_worker::WorkerConfig;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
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
    pub(super) budgets: Budgets,
    #[serde(skip)]
    pub(super) worker: WorkerConfig,
    #[serde(skip)]
    pub(super) cli_backends: BTreeMap<String, CliConfig>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Backends {
    cli_backends: BTreeMap<String, CliConfig>,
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
        // Three types share `agents.defaults`, so a key there is unread only if all of them pass it by.
        let defaults = KeyPath::from(["agents", "defaults"]);
        let (mut file, mut ignored) = read::<Self>(tree, &KeyPath::default())?;
        let (worker, unread) = read(tree, &defaults)?;
        narrow(&mut ignored, unread, &defaults);
        let (Backends { cli_backends }, unread) = read(tree, &defaults)?;
        narrow(&mut ignored, unread, &defaults);
        (file.worker, file.cli_backends) = (worker, cli_backends);
        Ok((file, ignored))
    }
}

/// Reads the section at `root`, and lists the keys in it that `T` does not have.
fn read<T: DeserializeOwned + Default>(
    tree: &Value,
    root: &KeyPath,
) -> Result<(T, Vec<KeyPath>), Mistake> {
    let Some(section) = root.find(tree) else { return Ok(Default::default()) };
    let mut ignored = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| ignored.push(root.join(&KeyPath::from(&path)));
    let value =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(section, &mut note));
    let value = value.map_err(|error| {
        Mistake::new(root.join(&error.path().into()), without_value(&error.inner().to_string()))
    })?;
    Ok((value, ignored))
}

/// Takes from `ignored` the keys of `section` that a further type has read, and adds what that
/// type left `unread` inside them.
fn narrow(ignored: &mut Vec<KeyPath>, unread: Vec<KeyPath>, section: &KeyPath) {
    let is_own_key =
        |path: &KeyPath| path.starts_with(section) && path.0.len() == section.0.len() + 1;
    ignored.retain(|path| !is_own_key(path) || unread.contains(path));
    ignored.extend(unread.into_iter().filter(|path| !is_own_key(path)));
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
