//! A server that has been started, which outlives a reload that leaves its settings alone.

use std::sync::Arc;
use std::time::Duration;

use cheliped_http::LazyClient;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::login::Login;
use crate::settings::Settings;
use crate::supervisor::{Reconnect, Status, Supervisor};

/// For how long after the start turns wait for the tools, rather than go without.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// The supervisor of one server, and the server's login. Dropping it kills the server's process.
pub(crate) struct Running {
    /// The settings whose secrets include the tokens that this server has been sent.
    pub(crate) settings: Arc<Settings>,
    login: Option<Login>,
    status: watch::Receiver<Status>,
    reconnect: mpsc::Sender<Reconnect>,
    wait_until: Instant,
    stop: CancellationToken,
    _supervisor: AbortOnDropHandle<()>,
}

impl Running {
    /// Connects in the background, and stays connected until `stop` is cancelled.
    pub(crate) fn start(
        settings: Arc<Settings>,
        http: LazyClient,
        login: Option<Login>,
        stop: CancellationToken,
    ) -> Self {
        let (publisher, status) = watch::channel(Status::starting(&settings));
        let (reconnect, requests) = mpsc::channel(1);
        let tokens = login.as_ref().map(Login::tokens);
        let supervisor = Supervisor { settings: settings.clone(), http, tokens, status: publisher };
        let task = AbortOnDropHandle::new(tokio::spawn(supervisor.run(requests, stop.clone())));
        let wait_until = Instant::now() + START_TIMEOUT;
        Self { settings, login, status, reconnect, wait_until, stop, _supervisor: task }
    }

    /// Returns `None` if the server needs no login or has been stopped.
    pub(crate) fn login(&self) -> Option<&Login> {
        self.login.as_ref().filter(|_| !self.stop.is_cancelled())
    }

    /// The current status. Shortly after the start, this waits for the first attempt to connect.
    pub(crate) async fn status(&self) -> Status {
        let mut status = self.status.clone();
        let _ = timeout_at(self.wait_until, status.wait_for(|status| status.is_known)).await;
        status.borrow().clone()
    }

    /// Connects anew, and returns the status after that.
    pub(crate) async fn reconnect(&self) -> Status {
        let (request, done) = oneshot::channel();
        let _ = self.reconnect.send(request).await;
        let _ = done.await;
        self.status().await
    }

    /// If the server has been told to stop, ends an unfinished login and waits for the disconnect.
    pub(crate) async fn finish_if_stopped(&self) {
        if !self.stop.is_cancelled() {
            return;
        }
        if let Some(login) = &self.login {
            login.abandon().await;
        }
        // The supervisor holds the other end until it is done.
        self.reconnect.closed().await;
    }
}
