use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_http::LazyClient;
use cheliped_plugin::{
    BoxError, LoginStep, Plugin, Registry, Service, ToolContext, ToolError, ToolOutput, ToolSource,
    Toolset, parse_args,
};
use cheliped_store::{MemoryRecords, Records};
use cheliped_types::text;
use parking_lot::Mutex;
use reqwest::{NoProxy, Proxy};
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{ServerError, within};
use crate::login::{Login, LoginError, Storage};
use crate::running::Running;
use crate::settings::{Settings, Target, wrong};
use crate::supervisor::Status;
use crate::{ConfigError, McpConfig, SecretsKey, output};

const MAX_ERROR_CHARS: usize = 4000;

/// One MCP server: a [`Plugin`] that adds itself as a [`ToolSource`] and a [`Service`].
///
/// The server connects when it is started or first used. Clones share the connection, and dropping
/// the last of them kills the server's process group. Dropping a call cancels it at the server.
///
/// A server that [succeeds](Service::succeed) one with the same name and settings shares that one's
/// connection and login, which then last until both have been stopped or dropped.
#[derive(Clone)]
pub struct McpServer {
    settings: Arc<Settings>,
    records: Option<Arc<dyn Records>>,
    key: Option<SecretsKey>,
    proxy: Option<ProxySettings>,
    http: LazyClient,
    share: Arc<Mutex<Share>>,
}

/// The arguments of [`McpServer::proxy`], since a [`Proxy`] cannot be compared.
#[derive(Clone, PartialEq)]
struct ProxySettings {
    url: String,
    except: String,
}

/// One plugin's share in a running server.
#[derive(Clone)]
struct Share {
    /// `None` until the first use.
    running: Option<Arc<Running>>,
    stop: CancellationToken,
    /// Dropping the last clone cancels `stop`. `None` once the plugin has stopped.
    keep_alive: Option<Arc<DropGuard>>,
}

impl McpServer {
    /// Creates the server that `config` describes, whose tools are `<name>__<tool>`. It does no I/O.
    ///
    /// # Errors
    ///
    /// Fails if `config` has both or neither of `command` and `url`, or a value that cannot be used.
    pub fn new(name: &str, config: McpConfig) -> Result<Self, ConfigError> {
        let stop = CancellationToken::new();
        let keep_alive = Some(Arc::new(stop.clone().drop_guard()));
        Ok(Self {
            settings: Settings::new(name, config)?.into(),
            records: None,
            key: None,
            proxy: None,
            http: LazyClient::default(),
            share: Arc::new(Mutex::new(Share { running: None, stop, keep_alive })),
        })
    }

    /// Keeps the tokens of a login in `records`, encrypted, instead of in memory. Nothing is
    /// written without a [`secrets_key`](Self::secrets_key). Set it before the first use.
    #[must_use]
    pub fn records(self, records: Arc<dyn Records>) -> Self {
        Self { records: Some(records), ..self }
    }

    /// Encrypts stored logins with `key`. Without a key, a login is kept in memory only,
    /// so that the user has to log in after each restart. Set it before the first use.
    #[must_use]
    pub fn secrets_key(self, key: SecretsKey) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Reaches HTTPS addresses by way of the proxy at `url`, apart from those that `except` lists as
    /// `NO_PROXY` does. Set it before the first use.
    ///
    /// # Errors
    ///
    /// Fails if `url` is not the URL of a proxy.
    pub fn proxy(self, url: &str, except: &str) -> Result<Self, ConfigError> {
        let proxy = Proxy::https(url).map_err(|_| wrong("proxy", "is not the URL of a proxy"))?;
        Ok(Self {
            http: LazyClient::through(proxy.no_proxy(NoProxy::from_string(except))),
            proxy: Some(ProxySettings { url: url.into(), except: except.into() }),
            ..self
        })
    }

    /// Starts the server if this is its first use.
    fn running(&self) -> Arc<Running> {
        let Share { running, stop, .. } = &mut *self.share.lock();
        let start = || {
            let login = match &self.settings.target {
                Target::Http { url, .. } if self.settings.config.auth.is_some() => {
                    Some(Login::new(self.settings.clone(), url, self.http.clone(), self.storage()))
                }
                _ => None,
            };
            Arc::new(Running::start(self.settings.clone(), self.http.clone(), login, stop.clone()))
        };
        running.get_or_insert_with(start).clone()
    }

    /// Returns true if `other` connects and logs in exactly as this server would.
    fn has_settings_of(&self, other: &Self) -> bool {
        let store = |server: &Self| server.records.as_ref().map(|it| Arc::as_ptr(it).cast::<()>());
        let is_same_storage = store(self) == store(other) && self.key == other.key;
        self.settings.name == other.settings.name
            && self.settings.config == other.settings.config
            && self.proxy == other.proxy
            && (is_same_storage || self.settings.config.auth.is_none())
    }

    fn storage(&self) -> Storage {
        if self.records.is_some() && self.key.is_none() {
            let server = &self.settings.name;
            tracing::warn!(server, "there is no secrets key, so a login is kept in memory only");
        }
        let records = self.records.clone().unwrap_or_else(|| Arc::new(MemoryRecords::default()));
        Storage::new(records, self.key.clone())
    }
}

fn tool_error(running: &Running, message: String) -> ToolError {
    ToolError::new(text::prefix(&running.settings.secrets.hide_all(message), MAX_ERROR_CHARS))
}

impl Plugin for McpServer {
    fn name(&self) -> &str {
        &self.settings.name
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        if self.settings.config.enabled != Some(false) {
            registry.tool_source(&self.settings.name, self.clone()).service(self);
        }
        Ok(())
    }
}

#[async_trait]
impl Service for McpServer {
    fn succeed(&self, predecessor: &dyn Any) {
        let predecessor = predecessor.downcast_ref::<Self>();
        let Some(predecessor) = predecessor.filter(|it| self.has_settings_of(it)) else { return };
        let theirs = predecessor.share.lock().clone();
        let mut ours = self.share.lock();
        if theirs.running.is_some() && theirs.keep_alive.is_some() && ours.running.is_none() {
            *ours = theirs;
        }
    }

    async fn start(&self) -> Result<(), BoxError> {
        self.running();
        Ok(())
    }

    async fn stop(&self) -> Result<(), BoxError> {
        let running = {
            let mut share = self.share.lock();
            share.keep_alive = None;
            share.running.clone()
        };
        if let Some(running) = running {
            running.finish_if_stopped().await;
        }
        Ok(())
    }
}

#[async_trait]
impl ToolSource for McpServer {
    async fn toolset(&self, _: &ToolContext) -> Arc<Toolset> {
        self.running().status().await.toolset
    }

    async fn call(&self, tool: &str, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let running = self.running();
        let Status { toolset, link, .. } = running.status().await;
        let Some(link) = link else {
            let problem = toolset.problem.as_deref().unwrap_or_default();
            return Err(ToolError::new(format!("the call was not sent: {problem}")));
        };
        if !toolset.tools.iter().any(|spec| *spec.name == *tool) {
            return Err(ToolError::new(format!("there is no tool {tool}")));
        }
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = Some(parse_args(if args.trim().is_empty() { "{}" } else { args })?);

        let failure =
            match within(self.settings.request_timeout, link.peer.call_tool_once(params)).await {
                Ok(CallToolResponse::Complete(result)) => {
                    return output::convert(result, &running.settings.secrets);
                }
                Ok(_) => ServerError::new(
                    "the tool needs further input or a task, which is not supported",
                ),
                Err(failure) => failure,
            };
        link.signals.request_failed.notify_one();
        Err(tool_error(
            &running,
            match failure {
                ServerError::Unauthorized => format!("{failure}; try once more, then log in again"),
                _ => format!("{failure}; the call was not repeated, and may have taken effect"),
            },
        ))
    }

    async fn login(&self, step: LoginStep, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let running = self.running();
        let login =
            running.login().ok_or_else(|| ToolError::new("there is nothing to log in to"))?;
        let failed = |error: LoginError| tool_error(&running, error.to_string());
        // The server's first refusal says where to log in.
        running.status().await;
        match step {
            LoginStep::Start => Ok(login.start().await.map_err(failed)?.into()),
            LoginStep::Check => {
                login.check().await.map_err(failed)?;
                let toolset = running.reconnect().await.toolset;
                match &toolset.problem {
                    None => Ok(format!("Logged in. Tools: {}.", toolset.tools.len()).into()),
                    Some(problem) => {
                        Err(ToolError::new(format!("a token is stored, but {problem}")))
                    }
                }
            }
            LoginStep::Logout => {
                login.forget().await.map_err(failed)?;
                running.reconnect().await;
                Ok("Logged out.".into())
            }
            _ => Err(ToolError::new(format!("the step {step} is not supported"))),
        }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.settings.name).finish_non_exhaustive()
    }
}
