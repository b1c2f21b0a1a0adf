//! The wire protocol over a WebSocket, and the HTTP health routes.

mod adopt;
mod auth;
mod connection;
mod device;
mod dispatch;
mod handshake;
mod listen;
mod mailbox;
mod media;
mod peer;
mod socket;
mod throttle;
mod webhooks;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use cheliped_protocol::wire::Token;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::adopt::adopt_device;
use self::peer::Peer;
pub use self::throttle::LoginLimit;
use self::throttle::Throttle;
use crate::Gateway;
use crate::core::Core;

/// Each of them can make the gateway hold 64 KiB for 15 seconds.
const MAX_HANDSHAKES: usize = 1024;

/// Who may connect.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The shared secret. Whoever has it may ask for any scope. An empty one lets nobody in.
    pub token: Token,
    /// The origins of the web pages that may connect, besides the gateway's own. `*` is any.
    pub allowed_origins: Vec<String>,
    /// The limit on failed logins.
    pub login_limit: LoginLimit,
}

impl ServerConfig {
    /// Lets in the native clients that have `token`.
    pub fn new(token: impl Into<String>) -> Self {
        Self {
            token: Token::new(token),
            allowed_origins: Vec::new(),
            login_limit: LoginLimit::default(),
        }
    }

    /// Compares digests, so that not even the token's length shows in the time taken.
    fn is_token(&self, guess: &str) -> bool {
        Sha256::digest(guess)
            .as_slice()
            .ct_eq(Sha256::digest(self.token.expose()).as_slice())
            .into()
    }
}

struct Server {
    core: Arc<Core>,
    config: ServerConfig,
    throttle: Mutex<Throttle>,
    handshakes: Arc<Semaphore>,
    started: Instant,
}

impl Server {
    fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }
}

impl Gateway {
    /// The gateway's routes, to mount in an axum application: the WebSocket at `/`, files under
    /// `/media/`, the channels' webhooks, and `/health`,
    /// `/healthz`, `/ready` and `/readyz`.
    ///
    /// Serve it with `ConnectInfo<SocketAddr>`. Without that every client counts as remote, and
    /// all share one limit on failed logins.
    pub fn router(&self, config: ServerConfig) -> Router {
        let server = Server {
            core: self.core.clone(),
            throttle: Mutex::new(Throttle::new(config.login_limit)),
            handshakes: Arc::new(Semaphore::new(MAX_HANDSHAKES)),
            started: Instant::now(),
            config,
        };
        Router::new()
            .route("/", get(upgrade))
            .route("/media/{*key}", get(media::download))
            .route("/health", get(live))
            .route("/healthz", get(live))
            .route("/ready", get(ready))
            .route("/readyz", get(ready))
            .with_state(Arc::new(server))
            .merge(webhooks::routes(&self.core))
    }

    /// Serves the [`router`](Self::router) on `listener` until the gateway is shut down.
    pub async fn serve(&self, listener: TcpListener, config: ServerConfig) {
        self.core.closing.run_until_cancelled(listen::serve(listener, self.router(config))).await;
    }
}

async fn live() -> impl IntoResponse {
    Json(json!({ "ok": true, "status": "live" }))
}

async fn ready(State(server): State<Arc<Server>>) -> impl IntoResponse {
    let core = &server.core;
    let checks = [
        ("draining", core.ledger.is_draining()),
        ("store", core.store.due_sessions(0).await.is_err()),
    ];
    let failing: Vec<_> =
        checks.into_iter().filter_map(|(name, fails)| fails.then_some(name)).collect();
    let status = if failing.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (
        status,
        Json(
            json!({ "ready": failing.is_empty(), "failing": failing, "uptimeMs": server.uptime_ms() }),
        ),
    )
}

async fn upgrade(State(server): State<Arc<Server>>, mut request: Request) -> Response {
    let Ok(place) = server.handshakes.clone().try_acquire_owned() else {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            [("retry-after", "1")],
            "Too many clients are connecting.\n",
        )
            .into_response();
    };
    let peer = Peer::of(&request);
    let Some((response, socket)) = socket::accept(&mut request) else {
        return (
            StatusCode::UPGRADE_REQUIRED,
            "This is a Cheliped gateway. Connect with a WebSocket client.\n",
        )
            .into_response();
    };
    server.core.connections.clone().spawn(async move {
        let Some(mut socket) = socket.await else { return };
        match handshake::run(&server, &peer, &mut socket).await {
            Ok(client) => {
                drop(place);
                connection::serve(&server, socket, client).await;
            }
            Err(close) => socket::close(socket, close).await,
        }
    });
    response
}
