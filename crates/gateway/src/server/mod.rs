//! The wire protocol over a WebSocket, and the HTTP health routes.

mod adopt;
mod auth;
mod bearer;
mod connection;
mod device;
mod dispatch;
mod following;
mod fragments;
mod handshake;
mod health;
mod listen;
mod mailbox;
mod media;
mod metrics;
mod order;
mod peer;
mod pending;
mod proxy;
mod socket;
mod throttle;
#[cfg(feature = "tls")]
mod tls;
mod webhooks;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use cheliped_agents::Store;
use cheliped_store::Clock;
use cheliped_store::digest::is_same_secret;
use cheliped_types::Token;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::adopt::adopt_device;
pub use self::bearer::Denied;
use self::health::{Probe, live, ready};
pub use self::listen::HttpServer;
use self::listen::Pages;
use self::peer::Peer;
use self::pending::ServerLimits;
pub use self::proxy::TrustedProxy;
pub use self::throttle::LoginLimit;
use self::throttle::Throttle;
#[cfg(feature = "tls")]
pub use self::tls::{InvalidTls, Tls};
use crate::Gateway;
use crate::caller::TextMode;

/// Each handshake can make the gateway hold 64 KiB for 15 seconds.
const MAX_HANDSHAKES: usize = 1024;
const MAX_CONNECTIONS: usize = 10_000;

/// Who may connect to a gateway's server.
///
/// ```no_run
/// use cheliped_gateway::{Gateway, ServerConfig};
/// use tokio::net::TcpListener;
///
/// async fn serve(gateway: &Gateway, listener: TcpListener, token: &str) {
///     let mut config = ServerConfig::new(token);
///     config.allowed_origins.push("https://app.example.com".into());
///     gateway.serve(listener, config).await;
/// }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The shared secret. Whoever has it may ask for any scope. An empty one lets nobody in.
    pub token: Token,
    /// The origins of the web pages that may connect, besides the gateway's own. `*` is any.
    /// Defaults to none.
    pub allowed_origins: Vec<String>,
    /// The limit on failed logins. By default, ten within a minute lock an address out for five
    /// minutes.
    pub login_limit: LoginLimit,
    /// A reverse proxy that logs people in. Defaults to none.
    pub trusted_proxy: Option<TrustedProxy>,
    /// The header `Strict-Transport-Security` of every response on a listener that the gateway
    /// serves itself. Defaults to none.
    pub strict_transport_security: Option<HeaderValue>,
}

impl ServerConfig {
    /// Lets in the native clients that have `token`.
    pub fn new(token: impl Into<String>) -> Self {
        Self {
            token: Token::new(token),
            allowed_origins: Vec::new(),
            login_limit: LoginLimit::default(),
            trusted_proxy: None,
            strict_transport_security: None,
        }
    }

    /// Behind a proxy that logs people in, a secret would be a way around it.
    fn takes_secrets_from(&self, peer: &Peer) -> bool {
        self.trusted_proxy.is_none() || peer.is_local
    }

    fn is_token(&self, guess: &str) -> bool {
        is_same_secret(guess, self.token.expose())
    }
}

struct Server {
    gateway: Gateway,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    config: ServerConfig,
    throttle: Mutex<Throttle>,
    handshakes: Arc<Semaphore>,
    limits: ServerLimits,
    probe: Probe,
    started: Instant,
    /// Signs the tickets for files. All nodes have the same.
    ticket_secret: tokio::sync::OnceCell<String>,
}

impl Server {
    fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }
}

impl Gateway {
    /// The gateway's routes, to mount in an axum application: the WebSocket at `/`, files under
    /// `/media/`, the channels' webhooks, `/worker/` for remote workers,
    /// `/metrics`, `/health`, `/healthz`, `/ready` and `/readyz`.
    ///
    /// Serve the router with `ConnectInfo<SocketAddr>`. Without that every client counts as remote,
    /// and all share one limit on failed logins.
    ///
    /// The router follows a reload, except that a webhook at a new path needs a new router.
    pub fn router(&self, config: ServerConfig) -> Router {
        let services = self.process.agents.services();
        let webhooks = services
            .settings
            .accounts
            .iter()
            .filter_map(|account| account.channel().inbound()?.webhook());
        // A fallback or a wildcard would clash with those of an application that merges this.
        let routes = webhooks
            .fold(routes(), |routes, webhook| routes.route(webhook.path(), post(webhooks::take)));
        routes.with_state(self.server_state(config))
    }

    fn server_state(&self, config: ServerConfig) -> Arc<Server> {
        Arc::new(Server {
            gateway: Self { text: TextMode::Verbatim, ..self.clone() },
            store: self.process.agents.services().sessions.store.clone(),
            clock: self.process.devices.clock.clone(),
            throttle: Mutex::new(Throttle::new(config.login_limit)),
            handshakes: Arc::new(Semaphore::new(MAX_HANDSHAKES)),
            limits: ServerLimits::new(),
            probe: Probe::default(),
            started: Instant::now(),
            ticket_secret: Default::default(),
            config,
        })
    }

    /// Serves the [`router`](Self::router) on `listener` until the gateway is shut down. It also
    /// serves the webhooks that a reload adds.
    pub async fn serve(&self, listener: TcpListener, config: ServerConfig) {
        self.server(config).serve(listener).await;
    }

    /// What [`serve`](Self::serve) serves, to add routes to, or for TLS or several listeners.
    pub fn server(&self, config: ServerConfig) -> HttpServer {
        let routes = routes().fallback(fallback);
        let state = self.server_state(config);
        HttpServer { router: routes.with_state(state.clone()), state }
    }
}

fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(upgrade))
        .route("/media/{*key}", get(media::download))
        .route("/__openclaw__/assistant-media", get(media::for_page))
        .route("/worker/{endpoint}", post(workers::serve))
        .route("/health", get(live))
        .route("/healthz", get(live))
        .route("/ready", get(ready))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics::scrape))
}

/// A path that no route has is a webhook's, or a page's.
async fn fallback(server: State<Arc<Server>>, request: Request) -> Response {
    let is_webhook = server.gateway.process.receiver.has_webhook(request.uri().path());
    match Pages::of(&request).filter(|_| !is_webhook) {
        Some(pages) => pages.serve(request).await,
        None => webhooks::take(server, request).await.into_response(),
    }
}

async fn upgrade(State(server): State<Arc<Server>>, mut request: Request) -> Response {
    if let Some(pages) = Pages::of(&request) {
        return pages.serve(request).await;
    }
    let permit = server.handshakes.clone().try_acquire_owned().ok();
    let Some(permit) =
        permit.filter(|_| server.gateway.process.connections.len() < MAX_CONNECTIONS)
    else {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            [("retry-after", "1")],
            "Too many clients are connecting.\n",
        )
            .into_response();
    };
    let peer = Peer::of(request.headers(), request.extensions(), &server.config);
    let Some((response, socket)) = socket::accept(&mut request, server.gateway.buffers()) else {
        return (
            StatusCode::UPGRADE_REQUIRED,
            "This is a Cheliped gateway. Connect with a WebSocket client.\n",
        )
            .into_response();
    };
    server.gateway.process.connections.clone().spawn(async move {
        // Before the handshake, so that the other nodes know of it by the first request.
        let _listening = server.gateway.process.hub.listen();
        let Some(mut socket) = socket.await else { return };
        match handshake::run(&server, &peer, &mut socket).await {
            Ok(client) => {
                drop(permit);
                connection::serve(&server, socket, client).await;
            }
            Err(close) => socket::close(socket, close).await,
        }
    });
    response
}
