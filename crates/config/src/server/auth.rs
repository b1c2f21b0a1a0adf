//! `gateway.auth`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use cheliped_gateway::{LoginLimit, ServerConfig, TrustedProxy};
use cheliped_protocol::wire::Scope;
use cheliped_types::Token;
use ipnet::IpNet;
use serde::Deserialize;

use crate::environment::Environment;
use crate::error::Mistake;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Auth {
    mode: Option<Mode>,
    token: Option<Token>,
    password: Option<Token>,
    rate_limit: LoginLimit,
    trusted_proxy: Proxy,
    pub(super) jwt: Option<cheliped_frontends::JwtConfig>,
    identity_scopes: BTreeMap<String, Vec<Scope>>,
}

/// Somebody always checks, so OpenClaw's `none` is refused.
#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Token,
    Password,
    TrustedProxy,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Proxy {
    user_header: Option<String>,
    required_headers: Vec<String>,
    allow_users: Vec<String>,
    allow_loopback: bool,
    device_auto_approve: AutoApprove,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct AutoApprove {
    enabled: bool,
    scopes: Option<Vec<Scope>>,
}

impl Auth {
    pub(super) fn interpret(
        self,
        proxies: &[String],
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<ServerConfig, Mistake> {
        let secret = match self.mode {
            Some(Mode::Password) => {
                Some(self.password.ok_or_else(|| needs("password", "password"))?)
            }
            Some(Mode::Token) => self.token,
            None | Some(Mode::TrustedProxy) => self.token.or(self.password),
        };
        let secret =
            secret.as_ref().map(Token::expose).or(environment.get("CHELIPED_GATEWAY_TOKEN"));
        let mut server = ServerConfig::new(secret.unwrap_or_default().trim());
        server.login_limit = self.rate_limit;
        if self.mode == Some(Mode::TrustedProxy) {
            if proxies.is_empty() {
                warnings.push(
                    "gateway.trustedProxies is empty, so only this machine can log in".into(),
                );
            }
            let mut proxy = self.trusted_proxy.interpret(proxies)?;
            proxy.identity_scopes = self.identity_scopes;
            server.trusted_proxy = Some(proxy);
        } else if !self.identity_scopes.is_empty() || !proxies.is_empty() {
            warnings.push("gateway.trustedProxies and gateway.auth.identityScopes have no effect unless gateway.auth.mode is trusted-proxy".into());
        }
        Ok(server)
    }
}

impl Proxy {
    fn interpret(self, proxies: &[String]) -> Result<TrustedProxy, Mistake> {
        let networks = proxies.iter().map(|text| {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| {
                Mistake::new(
                    ["gateway", "trustedProxies"],
                    format!("{text} is no address or network"),
                )
            })
        });
        let header =
            self.user_header.ok_or_else(|| needs("trusted-proxy", "trustedProxy.userHeader"))?;
        let mut proxy = TrustedProxy::new(networks.collect::<Result<Vec<_>, _>>()?, header);
        proxy.required_headers = self.required_headers;
        proxy.allow_users = self.allow_users;
        proxy.allow_loopback = self.allow_loopback;
        let AutoApprove { enabled, scopes } = self.device_auto_approve;
        if enabled {
            proxy.device_scopes =
                scopes.unwrap_or_else(|| vec![Scope::READ, Scope::WRITE, Scope::APPROVALS]);
        }
        Ok(proxy)
    }
}

fn needs(mode: &str, key: &str) -> Mistake {
    Mistake::new(["gateway", "auth", "mode"], format!("\"{mode}\" needs gateway.auth.{key}"))
}
