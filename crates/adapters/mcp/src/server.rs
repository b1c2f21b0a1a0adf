use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use cheliped_http::LazyClient;
use cheliped_plugin::{
    BoxError, LoginStep, Plugin, Registry, Service, ToolContext, ToolError, ToolOutput, ToolSource,
    Toolset, parse_args,
};
use cheliped_store::{MemoryRecords, Records};
use cheliped_types::text;
use reqwest::{NoProxy, Proxy};
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::failure::{Failure, within};
use crate::login::{Login, LoginError, Storage};
use crate::settings::{Settings, Target, wrong};
use crate::supervisor::{Reconnect, Status, Supervisor};
use crate::{ConfigError, McpConfig, SecretsKey, output};

/// For how long after the start turns wait for the tools, rather than go without.
const START_PATIENCE: Duration = Duration::from_secs(10);
const MAX_ERROR_CHARS: usize = 4000;

/// One MCP server: a [`Plugin`] that adds itself as a [`ToolSource`] and a [`Service`].
///
/// It connects when it is started or first used. Clones share the connection, and dropping the
/// last of them kills the server's process group. Dropping a call cancels it at the server.
#[derive(Clone)]
pub struct McpServer {
    settings: Arc<Settings>,
    records: Option<Arc<dyn Records>>,
    key: Option<SecretsKey>,
    http: LazyClient,
    stop: CancellationToken,
    running: Arc<OnceLock<Running>>,
}

struct Running {
    status: watch::Receiver<Status>,
    reconnect: mpsc::Sender<Reconnect>,
    login: Option<Login>,
    wait_until: Instant,
    _supervisor: AbortOnDropHandle<()>,
}

impl McpServer {
    /// The server that `config` describes, whose tools are `<name>__<tool>`. It does no I/O.
    pub fn new(name: &str, config: McpConfig) -> Result<Self, ConfigError> {
        Ok(Self {
            settings: Settings::new(name, config)?.into(),
            records: None,
            key: None,
            http: LazyClient::default(),
            stop: CancellationToken::new(),
            running: Arc::default(),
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
    pub fn proxy(self, url: &str, except: &str) -> Result<Self, ConfigError> {
        let proxy = Proxy::https(url).map_err(|_| wrong("proxy", "is not the URL of a proxy"))?;
        Ok(Self { http: LazyClient::through(proxy.no_proxy(NoProxy::from_string(except))), ..self })
    }

    fn running(&self) -> &Running {
        self.running.get_or_init(|| {
            let (settings, http) = (self.settings.clone(), self.http.clone());
            let login = match &settings.target {
                Target::Http { url, .. } if settings.config.auth.is_some() => {
                    Some(Login::new(settings.clone(), url, http.clone(), self.storage()))
                }
                _ => None,
            };
            let (publisher, status) = watch::channel(Status::starting(&settings));
            let (reconnect, requests) = mpsc::channel(1);
            let tokens = login.as_ref().map(Login::tokens);
            let supervisor = Supervisor { settings, http, tokens, status: publisher };
            let task = tokio::spawn(supervisor.run(requests, self.stop.clone()));
            let wait_until = Instant::now() + START_PATIENCE;
            Running {
                status,
                reconnect,
                login,
                wait_until,
                _supervisor: AbortOnDropHandle::new(task),
            }
        })
    }

    fn storage(&self) -> Storage {
        if self.records.is_some() && self.key.is_none() {
            let server = &self.settings.name;
            tracing::warn!(server, "there is no secrets key, so a login is kept in memory only");
        }
        let records = self.records.clone().unwrap_or_else(|| Arc::new(MemoryRecords::default()));
        Storage::new(records, self.key.clone())
    }

    async fn status(&self) -> Status {
        let running = self.running();
        let mut status = running.status.clone();
        let _ = timeout_at(running.wait_until, status.wait_for(|status| status.is_known)).await;
        status.borrow().clone()
    }

    /// Connects anew, and returns the tools after that.
    async fn reconnect(&self) -> Arc<Toolset> {
        let (request, done) = oneshot::channel();
        let _ = self.running().reconnect.send(request).await;
        let _ = done.await;
        self.toolset().await
    }

    fn error(&self, message: String) -> ToolError {
        ToolError::new(text::prefix(&self.settings.secrets.hide_all(message), MAX_ERROR_CHARS))
    }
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
    async fn start(&self) -> Result<(), BoxError> {
        self.running();
        Ok(())
    }

    async fn stop(&self) -> Result<(), BoxError> {
        self.stop.cancel();
        let Some(running) = self.running.get() else { return Ok(()) };
        if let Some(login) = &running.login {
            login.abandon().await;
        }
        // The supervisor holds the other end until it is done.
        running.reconnect.closed().await;
        Ok(())
    }
}

#[async_trait]
impl ToolSource for McpServer {
    async fn toolset(&self) -> Arc<Toolset> {
        self.status().await.toolset
    }

    async fn call(&self, tool: &str, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let Status { toolset, link, .. } = self.status().await;
        let Some(link) = link else {
            let problem = toolset.problem.as_deref().unwrap_or_default();
            return Err(ToolError::new(format!("the call was not sent: {problem}")));
        };
        if !toolset.tools.iter().any(|spec| *spec.name == *tool) {
            return Err(ToolError::new(format!("there is no tool {tool}")));
        }
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = Some(parse_args(if args.trim().is_empty() { "{}" } else { args })?);

        let failure = match within(self.settings.request_timeout, link.peer.call_tool_once(params))
            .await
        {
            Ok(CallToolResponse::Complete(result)) => {
                return output::convert(result, &self.settings.secrets);
            }
            Ok(_) => Failure::new("the tool needs further input or a task, which is not supported"),
            Err(failure) => failure,
        };
        link.signals.request_failed.notify_one();
        Err(self.error(match failure {
            Failure::Unauthorized => format!("{failure}; try once more, then log in again"),
            _ => format!("{failure}; the call was not repeated, and may have taken effect"),
        }))
    }

    async fn login(&self, step: LoginStep, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let login = self.running().login.as_ref().filter(|_| !self.stop.is_cancelled());
        let login = login.ok_or_else(|| ToolError::new("there is nothing to log in to"))?;
        let failed = |error: LoginError| self.error(error.to_string());
        // The server's first refusal says where to log in.
        self.status().await;
        match step {
            LoginStep::Start => Ok(login.start().await.map_err(failed)?.into()),
            LoginStep::Check => {
                login.check().await.map_err(failed)?;
                let toolset = self.reconnect().await;
                match &toolset.problem {
                    None => Ok(format!("Logged in. Tools: {}.", toolset.tools.len()).into()),
                    Some(problem) => {
                        Err(ToolError::new(format!("a token is stored, but {problem}")))
                    }
                }
            }
            LoginStep::Logout => {
                login.forget().await.map_err(failed)?;
                self.reconnect().await;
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
