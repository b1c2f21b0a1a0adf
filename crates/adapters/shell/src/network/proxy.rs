//! The HTTP proxy through which commands reach the network.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use cheliped_http::{FetchError, Guard};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHENTICATE};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::dialer::{Dialer, Stream, Target, failed};
use super::password::Password;

const MAX_CONNECTIONS_PER_NETWORK: usize = 64;
/// Each connection takes two of the gateway's file descriptors.
const MAX_CONNECTIONS: usize = 256;
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// How long a connection may wait for the head of its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The headers that concern one connection. Hyper frames each body by `Transfer-Encoding`, so that
/// one stays.
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

/// A server's body, or a message of the proxy's own.
type Body = Either<Incoming, Full<Bytes>>;

/// Who may use the proxy of one network, and where it may connect.
#[derive(Clone)]
pub(super) struct Rules {
    pub(super) guard: Arc<Guard>,
    /// A proxy in a namespace needs none, since only its own commands can reach it.
    pub(super) password: Option<Password>,
}

/// What the proxies of all networks share.
#[derive(Debug)]
pub(super) struct Proxy {
    dialer: Dialer,
    connections: Arc<Semaphore>,
}

impl Proxy {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)) }
    }

    /// Serves one network until the future is dropped, which closes all of its connections.
    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener, rules: Rules) {
        let mut clients = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                Some(_) = clients.join_next() => continue,
                accepted = listener.accept(), if clients.len() < MAX_CONNECTIONS_PER_NETWORK => accepted,
            };
            let Ok((stream, _)) = accepted else {
                // The gateway may be out of file descriptors.
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let Ok(permit) = self.connections.clone().acquire_owned().await else { return };
            let client =
                Client { proxy: self.clone(), rules: rules.clone(), onward: Mutex::default() };
            clients.spawn(async move {
                let _permit = permit;
                client.serve(stream).await;
            });
        }
    }
}

/// One connection from a command. Every request on it is checked by itself.
struct Client {
    proxy: Arc<Proxy>,
    rules: Rules,
    onward: Mutex<Option<Onward>>,
}

/// The connection to the server of a client's latest request.
enum Onward {
    Tunnel { client: OnUpgrade, server: Box<dyn Stream> },
    Http { _driver: AbortOnDropHandle<hyper::Result<()>> },
}

impl Client {
    /// A broken connection is not reported, since the command sees it.
    async fn serve(&self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(async |request| Ok::<_, Infallible>(self.answer(request).await));
        let _ = server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_BUFFER_BYTES)
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await;
        let onward = self.onward.lock().take();
        if let Some(Onward::Tunnel { client, mut server }) = onward
            && let Ok(client) = client.await
        {
            let _ = copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        if self.rules.password.as_ref().is_some_and(|password| !password.is_in(request.headers())) {
            return challenge();
        }
        let uri = request.uri().clone();
        let host = uri.host().unwrap_or_default();
        let result = match (request.method(), uri.scheme_str(), uri.port_u16()) {
            (&Method::CONNECT, None, Some(port)) => {
                self.tunnel(request, Target { scheme: "https", host, port }).await
            }
            (method, Some("http"), port) if method != Method::CONNECT => {
                let port = port.unwrap_or(80);
                self.forward(request, Target { scheme: "http", host, port }).await
            }
            _ => {
                let text = "The sandbox's proxy takes only CONNECT and absolute http URLs.\n";
                return message(StatusCode::BAD_REQUEST, text.into());
            }
        };
        result.unwrap_or_else(|error| {
            let status = match error {
                FetchError::Refused(_) => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_GATEWAY,
            };
            message(status, format!("The sandbox did not connect to {host}: {error}.\n"))
        })
    }

    async fn tunnel(
        &self,
        request: Request<Incoming>,
        target: Target<'_>,
    ) -> Result<Response<Body>, FetchError> {
        let server = self.proxy.dialer.connect(&self.rules.guard, target).await?;
        *self.onward.lock() = Some(Onward::Tunnel { client: hyper::upgrade::on(request), server });
        Ok(message(StatusCode::OK, String::new()))
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        target: Target<'_>,
    ) -> Result<Response<Body>, FetchError> {
        let host = match target.port {
            80 => target.host.to_owned(),
            port => format!("{}:{port}", target.host),
        };
        let server = self.proxy.dialer.connect(&self.rules.guard, target).await?;
        let (mut sender, connection) = client::conn::http1::Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .preserve_header_case(true)
            .handshake(TokioIo::new(server))
            .await
            .map_err(failed)?;
        let driver = AbortOnDropHandle::new(tokio::spawn(connection));
        *self.onward.lock() = Some(Onward::Http { _driver: driver });

        let path = request.uri().path_and_query().cloned();
        *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
        let headers = request.headers_mut();
        remove_hop_by_hop(headers);
        headers.insert(HOST, host.try_into().map_err(failed)?);
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        let mut response = sender.send_request(request).await.map_err(failed)?;
        remove_hop_by_hop(response.headers_mut());
        Ok(response.map(Either::Left))
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// git sends its password only after this answer.
fn challenge() -> Response<Body> {
    let text = "The sandbox's proxy needs the password that is in HTTP_PROXY.\n";
    let mut response = message(StatusCode::PROXY_AUTHENTICATION_REQUIRED, text.into());
    let scheme = HeaderValue::from_static(r#"Basic realm="sandbox""#);
    response.headers_mut().insert(PROXY_AUTHENTICATE, scheme);
    response
}

fn message(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response
}
