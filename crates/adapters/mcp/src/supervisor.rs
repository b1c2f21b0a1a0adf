//! The task that keeps a server connected and its tools known.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use cheliped_http::LazyClient;
use cheliped_plugin::{ToolSpec, Toolset};
use cheliped_types::{Backoff, text};
use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ErrorCode, PingRequest};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::catalog;
use crate::connection::{Connection, Link};
use crate::error::{ServerError, within};
use crate::login::Tokens;
use crate::settings::Settings;

const RECONNECT: Backoff = Backoff::new(Duration::from_millis(250), MAX_DELAY);
/// The longest delay, and how long a connection has to last for the backoff to start over.
const MAX_DELAY: Duration = Duration::from_secs(60);
const REFRESH_PAUSE: Duration = Duration::from_millis(250);
const MAX_PROBLEM_CHARS: usize = 1000;

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) toolset: Arc<Toolset>,
    pub(crate) link: Option<Link>,
    /// True once the first attempt to connect is over.
    pub(crate) is_known: bool,
}

/// Asks for a new connection at once. It is dropped when the outcome has been published.
pub(crate) type Reconnect = oneshot::Sender<Infallible>;

pub(crate) struct Supervisor {
    pub(crate) settings: Arc<Settings>,
    pub(crate) http: LazyClient,
    pub(crate) tokens: Option<Arc<Tokens>>,
    pub(crate) status: watch::Sender<Status>,
}

enum End {
    Failed(ServerError),
    Asked(Reconnect),
    Stopped,
}

impl Status {
    pub(crate) fn starting(settings: &Settings) -> Self {
        let mut toolset = Toolset::default();
        toolset.about = settings.config.description.clone().unwrap_or_default();
        toolset.exposure = settings.config.exposure;
        toolset.has_login = settings.config.auth.is_some();
        toolset.problem = Some("the server is still starting".into());
        Self { toolset: toolset.into(), link: None, is_known: false }
    }
}

impl Supervisor {
    pub(crate) async fn run(
        self,
        mut requests: mpsc::Receiver<Reconnect>,
        stop: CancellationToken,
    ) {
        let mut retries = 0;
        let mut asker = None;
        let mut interruption = async || {
            tokio::select! {
                biased;
                () = stop.cancelled() => End::Stopped,
                request = requests.recv() => request.map_or(End::Stopped, End::Asked),
            }
        };
        loop {
            let mut connection = Connection::default();
            let began = Instant::now();
            let mut end = tokio::select! {
                biased;
                end = interruption() => end,
                failure = self.serve(&mut connection, &mut asker) => End::Failed(failure),
            };
            let exit_details = connection.close(&self.settings.secrets).await;
            if let End::Failed(failure) = &end {
                self.report(failure, &exit_details);
                asker = None;
                if began.elapsed() > MAX_DELAY {
                    retries = 0;
                }
                let delay = RECONNECT.delay(retries);
                end = tokio::time::timeout(delay, interruption()).await.unwrap_or(end);
                retries = retries.saturating_add(1);
            }
            match end {
                End::Failed(_) => {}
                End::Asked(request) => {
                    retries = 0;
                    asker = Some(request);
                }
                End::Stopped => return self.publish(Some(Vec::new()), Err("it is stopped".into())),
            }
        }
    }

    /// Connects, and looks after the connection until it fails.
    async fn serve(
        &self,
        connection: &mut Connection,
        asker: &mut Option<Reconnect>,
    ) -> ServerError {
        let mut connected = self.connect(connection).await;
        if matches!(connected, Err(ServerError::Unauthorized)) && self.tokens.is_some() {
            // The token that was refused is now due for a refresh.
            *connection = Connection::default();
            connected = self.connect(connection).await;
        }
        let link = match connected {
            Ok(link) => link,
            Err(failure) => return failure,
        };
        *asker = None;
        tokio::select! {
            failure = connection.lost() => failure,
            failure = self.check_after_failures(&link) => failure,
            never = self.refresh_after_changes(&link) => match never {},
            () = link.signals.flooded.notified() => ServerError::new("it sent too many requests"),
        }
    }

    async fn connect(&self, connection: &mut Connection) -> Result<Link, ServerError> {
        within(self.settings.connection_timeout, async {
            let link = connection.open(&self.settings, &self.http, self.tokens.clone()).await?;
            let tools = catalog::list(&link.peer, &self.settings.config.tool_filter).await?;
            self.publish(Some(tools), Ok(link.clone()));
            Ok::<_, ServerError>(link)
        })
        .await
    }

    /// A failed request does not tell a bad call from a hung server or a forgotten session, and
    /// reconnecting would break the other runs' calls. A ping tells.
    async fn check_after_failures(&self, link: &Link) -> ServerError {
        let timeout = self.settings.request_timeout.max(self.settings.connection_timeout);
        let ping = || async {
            match link.peer.send_request(ClientRequest::PingRequest(PingRequest::default())).await {
                Err(ServiceError::McpError(it)) if it.code == ErrorCode::METHOD_NOT_FOUND => Ok(()),
                answer => answer.map(drop),
            }
        };
        loop {
            link.signals.request_failed.notified().await;
            if let Err(failure) = within(timeout, ping()).await {
                return failure;
            }
        }
    }

    async fn refresh_after_changes(&self, link: &Link) -> Infallible {
        let Settings { name, config, secrets, connection_timeout, .. } = &*self.settings;
        loop {
            link.signals.tools_changed.notified().await;
            match within(*connection_timeout, catalog::list(&link.peer, &config.tool_filter)).await
            {
                Ok(tools) => self.publish(Some(tools), Ok(link.clone())),
                Err(failure) => {
                    let error =
                        text::preview(&secrets.hide_all(failure.to_string()), MAX_PROBLEM_CHARS);
                    tracing::warn!(server = name, error, "cannot refresh an MCP server's tools");
                    link.signals.request_failed.notify_one();
                }
            }
            sleep(REFRESH_PAUSE).await;
        }
    }

    fn report(&self, failure: &ServerError, exit_details: &str) {
        let problem = match failure {
            ServerError::Unauthorized if let Some(tokens) = &self.tokens => {
                match tokens.unreadable() {
                    Some(error) => format!("the user has to log in, because {error}"),
                    None => "the user has to log in".into(),
                }
            }
            ServerError::Unauthorized => format!("{failure}; check `headers`, or set `auth`"),
            _ => self.settings.secrets.hide_all(failure.to_string()) + exit_details,
        };
        let problem = text::preview(&problem, MAX_PROBLEM_CHARS);
        if self.status.borrow().toolset.problem.as_ref() != Some(&problem) {
            tracing::warn!(server = self.settings.name, problem, "an MCP server is unavailable");
        }
        // Tools stay listed through an outage, so that prompt caches survive it.
        self.publish(matches!(failure, ServerError::Unauthorized).then(Vec::new), Err(problem));
    }

    /// Without `tools`, those from before stand.
    fn publish(&self, tools: Option<Vec<ToolSpec>>, link: Result<Link, String>) {
        self.status.send_modify(|status| {
            let toolset = Arc::make_mut(&mut status.toolset);
            if let Some(tools) = tools {
                toolset.tools = tools;
            }
            toolset.problem = link.as_ref().err().cloned();
            status.link = link.ok();
            status.is_known = true;
        });
    }
}
