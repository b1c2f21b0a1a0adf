//! `gateway.http.endpoints` and `hooks`: the other protocols, and who may speak them.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use cheliped_console::Console;
use cheliped_frontends::{
    Caller, FileLimits, Frontends, HooksConfig, Jwt, JwtConfig, Login, Refusal, RequestLimits,
};
use cheliped_gateway::{Denied, Gateway, HttpServer, ServerConfig};
use cheliped_types::Token;
use serde::Deserialize;

use crate::error::Mistake;

#[derive(Debug, Clone, Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Switches {
    chat_completions: OpenAi,
    responses: OpenAi,
    ai_sdk: Switch,
    ag_ui: Switch,
    mcp: Switch,
    console: OnByDefault,
}

#[derive(Debug, Clone, Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct OnByDefault {
    enabled: Option<bool>,
}

#[derive(Debug, Clone, Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Switch {
    enabled: bool,
}

#[derive(Debug, Clone, Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct OpenAi {
    enabled: bool,
    images: FileLimits,
    files: FileLimits,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct HooksSection {
    enabled: bool,
    token: Option<Token>,
    path: Option<String>,
    #[serde(skip)]
    pub(crate) rules: HooksConfig,
}

#[derive(Debug, Clone)]
struct Hooks {
    path: String,
    token: Token,
    rules: HooksConfig,
}

/// The protocols that a config turns on besides the gateway's own.
#[derive(Debug, Clone)]
pub struct Endpoints {
    switches: Switches,
    jwt: Option<Arc<Jwt>>,
    hooks: Option<Hooks>,
    pub(super) control_ui: Option<std::path::PathBuf>,
}

/// The owner by the gateway's token, or a user by a JSON Web Token.
struct Bearer {
    server: HttpServer,
    jwt: Option<Arc<Jwt>>,
}

impl Endpoints {
    pub(super) fn new(
        switches: Switches,
        jwt: Option<JwtConfig>,
        hooks: HooksSection,
        own_token: &Token,
    ) -> Result<Self, Mistake> {
        let jwt = jwt
            .map(Jwt::new)
            .transpose()
            .map_err(|error| Mistake::new(["gateway", "auth", "jwt"], error))?;
        Ok(Self {
            switches,
            jwt: jwt.map(Arc::new),
            hooks: hooks.interpret(own_token)?,
            control_ui: None,
        })
    }

    /// Whether the server has the console, at `/console`.
    pub fn has_console(&self) -> bool {
        self.switches.console.enabled != Some(false)
    }

    /// Returns the server of `gateway` with the routes of these protocols.
    pub fn server(&self, gateway: &Gateway, config: ServerConfig) -> HttpServer {
        let Switches { chat_completions, responses, ai_sdk, ag_ui, mcp, .. } = &self.switches;
        let server = gateway.server(config.clone());
        let login = Bearer { server: server.clone(), jwt: self.jwt.clone() };
        let frontends = Frontends::new(gateway, login).allow_origins(&config.allowed_origins);
        let routers = [
            (chat_completions.enabled || responses.enabled).then(|| frontends.openai_models()),
            chat_completions.enabled.then(|| frontends.chat_completions(chat_completions.limits())),
            responses.enabled.then(|| frontends.responses(responses.limits())),
            ai_sdk.enabled.then(|| frontends.ai_sdk()),
            ag_ui.enabled.then(|| frontends.ag_ui()),
            mcp.enabled.then(|| frontends.mcp()),
            self.has_console()
                .then(|| Console::with_token(gateway, &server, config.token.clone()).router()),
            self.hooks.as_ref().map(|hooks| hooks.routes(gateway, &config)),
        ];
        let server = routers.into_iter().flatten().fold(server, HttpServer::merge);
        self.control_ui.iter().map(cheliped_frontends::control_ui).fold(server, HttpServer::pages)
    }
}

impl OpenAi {
    fn limits(&self) -> RequestLimits {
        let mut limits = RequestLimits::default();
        (limits.images, limits.files) = (self.images.clone(), self.files.clone());
        limits
    }
}

impl HooksSection {
    fn interpret(self, own_token: &Token) -> Result<Option<Hooks>, Mistake> {
        if !self.enabled {
            return Ok(None);
        }
        let token = self.token.map(|token| Token::new(token.expose().trim()));
        let token = token.filter(|token| !token.expose().is_empty() && token != own_token);
        let token = token.ok_or_else(|| {
            Mistake::new(["hooks", "enabled"], "hooks need a hooks.token that is not the gateway's")
        })?;
        let path = self.path.as_deref().unwrap_or("hooks").trim().trim_matches('/');
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        if path.is_empty() || !path.chars().all(is_plain) {
            return Err(Mistake::new(["hooks", "path"], "expected a path such as /hooks"));
        }
        Ok(Some(Hooks { path: format!("/{path}"), token, rules: self.rules }))
    }
}

impl Hooks {
    fn routes(&self, gateway: &Gateway, general: &ServerConfig) -> Router {
        // A server of its own counts failed logins apart, so that a sender cannot lock the owner out.
        let mut config = ServerConfig::new(self.token.expose());
        config.login_limit = general.login_limit;
        let server = gateway.server(config);
        let login = move |request: &Parts| {
            let mut request = request.clone();
            let token = request
                .headers
                .get("x-openclaw-token")
                .map(|it| [b"Bearer ", it.as_bytes()].concat());
            if let Some(Ok(token)) = token.map(HeaderValue::try_from) {
                request.headers.entry(AUTHORIZATION).or_insert(token);
            }
            owner(&server, &request, "This needs the header `Authorization: Bearer <hooks.token>`.")
        };
        Router::new().nest(&self.path, Frontends::new(gateway, login).hooks(self.rules.clone()))
    }
}

fn owner(server: &HttpServer, request: &Parts, hint: &str) -> Result<Caller, Refusal> {
    match server.authorize(request) {
        Ok(()) => Ok(Caller::owner()),
        Err(denied @ Denied::LockedOut(left)) => {
            Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, denied.to_string()).retry_after(left))
        }
        Err(_) => Err(Refusal::unauthorized(hint)),
    }
}

#[async_trait]
impl Login for Bearer {
    async fn caller(&self, request: &Parts) -> Result<Caller, Refusal> {
        match self.jwt.as_ref().filter(|_| Jwt::is_brought_by(request)) {
            Some(jwt) => jwt.caller(request).await,
            None => owner(&self.server, request, &Denied::Token.to_string()),
        }
    }
}
