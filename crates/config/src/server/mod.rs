//! The section `gateway`: where the server listens, and what it serves.

mod auth;
mod bind;
mod endpoints;
mod tls;

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use cheliped_gateway::ServerConfig;
use serde::Deserialize;

use self::auth::Auth;
use self::bind::Bind;
pub use self::endpoints::Endpoints;
pub(crate) use self::endpoints::HooksSection;
use self::endpoints::Switches;
pub use self::tls::TlsFiles;
use self::tls::TlsSection;
use crate::environment::Environment;
use crate::error::Mistake;

const DEFAULT_PORT: u16 = 18789;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct GatewaySection {
    port: Option<u16>,
    bind: Bind,
    custom_bind_host: Option<IpAddr>,
    tls: TlsSection,
    auth: Auth,
    trusted_proxies: Vec<String>,
    control_ui: ControlUi,
    http: Http,
    /// Tells OpenClaw's own command line where to look for a gateway.
    #[serde(rename = "mode")]
    _mode: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ControlUi {
    enabled: Option<bool>,
    root: Option<std::path::PathBuf>,
    allowed_origins: Vec<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Http {
    endpoints: Switches,
    security_headers: SecurityHeaders,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct SecurityHeaders {
    strict_transport_security: Option<Header>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the header's value, or false")]
enum Header {
    Value(String),
    Switch(bool),
}

/// What the section comes to.
pub(crate) struct Serving {
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) server: ServerConfig,
    pub(crate) endpoints: Endpoints,
}

impl GatewaySection {
    pub(crate) fn interpret(
        mut self,
        hooks: HooksSection,
        folder: &Path,
        state_dir: &Path,
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Serving, Mistake> {
        let host = self.bind.address(self.custom_bind_host, warnings)?;
        let jwt = self.auth.jwt.take();
        let mut server = self.auth.interpret(&self.trusted_proxies, environment, warnings)?;
        server.allowed_origins = self.control_ui.allowed_origins;
        let not_a_header = || {
            let path = ["gateway", "http", "securityHeaders", "strictTransportSecurity"];
            Mistake::new(path, "expected the header's value, such as max-age=31536000")
        };
        server.strict_transport_security =
            match self.http.security_headers.strict_transport_security {
                None | Some(Header::Switch(false)) => None,
                Some(Header::Switch(true)) => return Err(not_a_header()),
                Some(Header::Value(value)) => Some(value.parse().map_err(|_| not_a_header())?),
            };
        let mut endpoints = Endpoints::new(self.http.endpoints, jwt, hooks, &server.token)?;
        let root = self.control_ui.root.filter(|_| self.control_ui.enabled != Some(false));
        let root = root.map(|root| environment.resolve(folder, &root));
        // Whatever the folder holds is served to anybody, so it had better be the right one.
        match root {
            Some(root) if !root.join("index.html").is_file() || !root.join("assets").is_dir() => {
                warnings.push(format!("gateway.controlUi.root: {} is not the folder dist/control-ui of OpenClaw's package, so it is not served", root.display()));
            }
            root => endpoints.control_ui = root,
        }
        Ok(Serving {
            address: SocketAddr::new(host, self.port.unwrap_or(DEFAULT_PORT)),
            tls: self.tls.interpret(folder, state_dir, environment),
            endpoints,
            server,
        })
    }
}
