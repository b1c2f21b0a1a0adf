//! Serving on listeners of our own. Not `axum::serve`, which sets no deadline or small limit for a
//! request's headers.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::header::{STRICT_TRANSPORT_SECURITY, UPGRADE};
use axum::http::request::Parts;
use axum::response::Response;
use axum::{Extension, Router};
use futures::TryFutureExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Server;
use super::bearer::{self, Denied};
use super::handshake::TIMEOUT;

/// Connections that have not become WebSockets. Further ones wait in the system's backlog.
const MAX_HTTP_CONNECTIONS: usize = 4096;

/// A gateway's routes, for one listener or several. Clones share all limits.
///
/// [`Gateway::server`](crate::Gateway::server) makes one.
#[derive(Clone)]
pub struct HttpServer {
    pub(super) state: Arc<Server>,
    pub(super) router: Router,
}

/// What a browser is shown at `/`, and at the paths that no route has.
#[derive(Clone)]
pub(super) struct Pages(Router);

impl Pages {
    pub(super) fn of(request: &Request<Body>) -> Option<Self> {
        let is_for_page = request.method().is_safe() && !request.headers().contains_key(UPGRADE);
        request.extensions().get().filter(|_| is_for_page).cloned()
    }

    pub(super) async fn serve(self, request: Request<Body>) -> Response {
        let Ok(response) = TowerToHyperService::new(self.0).call(request).await;
        response
    }
}

impl HttpServer {
    /// Has `pages` answer a `GET` of `/`, or of a path that no route has.
    #[must_use]
    pub fn pages(self, pages: Router) -> Self {
        Self { router: self.router.layer(Extension(Pages(pages))), ..self }
    }

    /// Adds routes of your own. They must have no fallback.
    #[must_use]
    pub fn merge(self, routes: Router) -> Self {
        Self { router: self.router.merge(routes), ..self }
    }

    /// Checks that a request is an owner's, as `/metrics` does. A wrong token counts as a failed
    /// login.
    ///
    /// # Errors
    ///
    /// Fails if the request lacks the token, or its address is locked out.
    pub fn authorize(&self, request: &Parts) -> Result<(), Denied> {
        bearer::authorize(&self.state, request)
    }

    /// Serves on `listener` until the gateway is shut down.
    pub async fn serve(self, listener: TcpListener) {
        self.accept(listener, |stream| std::future::ready(Ok(stream))).await;
    }

    /// Serves HTTPS on `listener` until the gateway is shut down.
    #[cfg(feature = "tls")]
    pub async fn serve_tls(self, listener: TcpListener, tls: super::Tls) {
        self.accept(listener, move |stream| tls.acceptor().accept(stream)).await;
    }

    async fn accept<Io, Opening>(self, listener: TcpListener, open: impl Fn(TcpStream) -> Opening)
    where
        Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        Opening: Future<Output = io::Result<Io>> + Send + 'static,
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_buf_size(16 << 10);
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                () = self.state.gateway.process.closing.cancelled() => return,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept(), if connections.len() < MAX_HTTP_CONNECTIONS => accepted,
            };
            let (stream, address) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Usually the process is out of file descriptors, and trying at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let (Self { state, router }, http) = (self.clone(), http.clone());
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(ConnectInfo(address));
                let policy = state.config.strict_transport_security.clone();
                TowerToHyperService::new(router.clone()).call(request).map_ok(|mut response| {
                    response.headers_mut().extend(policy.map(|it| (STRICT_TRANSPORT_SECURITY, it)));
                    response
                })
            });
            let opening = tokio::time::timeout(TIMEOUT, open(stream));
            connections.spawn(async move {
                if let Ok(Ok(io)) = opening.await {
                    let _ = http.serve_connection(TokioIo::new(io), service).with_upgrades().await;
                }
            });
        }
    }
}

impl fmt::Debug for HttpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpServer").field("config", &self.state.config).finish_non_exhaustive()
    }
}
