//! One connection, from its handshake to its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use cheliped_http::LazyClient;
use rmcp::service::{QuitReason, serve_client_with_ct};
use rmcp::{Peer, RoleClient};
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::error::ServerError;
use crate::handler::{Handler, Signals};
use crate::http::Http;
use crate::login::Tokens;
use crate::process::Process;
use crate::secrets::Secrets;
use crate::settings::{Settings, Target};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What requests are made through.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) signals: Arc<Signals>,
}

/// One connection. It owns the process from before the handshake, so that a failed start can be
/// explained.
#[derive(Default)]
pub(crate) struct Connection {
    process: Option<Process>,
    session: Option<AbortOnDropHandle<Result<QuitReason, JoinError>>>,
    closing: CancellationToken,
}

impl Connection {
    pub(crate) async fn open(
        &mut self,
        settings: &Settings,
        http: &LazyClient,
        tokens: Option<Arc<Tokens>>,
    ) -> Result<Link, ServerError> {
        let signals = Arc::<Signals>::default();
        let handler = Handler::new(signals.clone());
        let closing = self.closing.clone();
        let session = match &settings.target {
            Target::Program(program) => {
                let (process, pipes) =
                    Process::spawn(program, &settings.config).map_err(|error| {
                        ServerError::new(format!("cannot start {program}: {error}"))
                    })?;
                tokio::select! {
                    session = serve_client_with_ct(handler, pipes, closing) => session?,
                    _ = self.process.insert(process).exited() => return Err(exited()),
                }
            }
            Target::Http { url, headers } => {
                let client = http.get(url).await.map_err(|error| ServerError::caused_by(&error))?;
                let http = Http { client: client.clone(), tokens };
                serve_client_with_ct(handler, http.transport(url, headers.clone()), closing).await?
            }
        };
        let peer = session.peer().clone();
        self.session = Some(AbortOnDropHandle::new(tokio::spawn(session.waiting())));
        Ok(Link { peer, signals })
    }

    /// Waits until the other side ends the connection. Cancel-safe.
    pub(crate) async fn lost(&mut self) -> ServerError {
        tokio::select! {
            _ = or_never(self.process.as_mut().map(Process::exited)) => exited(),
            _ = or_never(self.session.as_mut()) => {
                self.session = None;
                ServerError::new("the connection closed")
            }
        }
    }

    /// Ends the connection, and returns its process's exit status and standard error as text.
    pub(crate) async fn close(mut self, secrets: &Secrets) -> String {
        self.closing.cancel();
        if let Some(process) = self.process.take() {
            return process.end(secrets).await;
        }
        if let Some(session) = self.session.take() {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, session).await;
        }
        String::new()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

fn exited() -> ServerError {
    ServerError::new("the server exited")
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
