//! Connects to the hosts that a guard allows, directly or through the operator's proxy.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use cheliped_http::{FetchError, Guard};
use futures::stream::{FuturesUnordered, StreamExt};
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The head start of each address over the next one, as RFC 8305 recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;
/// A lookup occupies one of the runtime's blocking threads.
const MAX_LOOKUPS: usize = 16;

/// A connection to a server.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Where a command wants to connect.
pub(super) struct Target<'a> {
    /// Selects between the operator's `HTTP_PROXY` and `HTTPS_PROXY`.
    pub(super) scheme: &'static str,
    pub(super) host: &'a str,
    pub(super) port: u16,
}

#[derive(Debug)]
pub(super) struct Dialer {
    upstream: Matcher,
    lookups: Arc<Semaphore>,
}

impl Dialer {
    /// Takes the operator's proxy from the usual variables in `env`.
    pub(super) fn new(env: &BTreeMap<String, String>) -> Self {
        let variable = |name: &str| {
            env.get(&name.to_lowercase()).or_else(|| env.get(name)).cloned().unwrap_or_default()
        };
        let upstream = Matcher::builder()
            .all(variable("ALL_PROXY"))
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"))
            .no(variable("NO_PROXY"));
        Self { upstream: upstream.build(), lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)) }
    }

    pub(super) async fn connect(
        &self,
        guard: &Arc<Guard>,
        target: Target<'_>,
    ) -> Result<Box<dyn Stream>, FetchError> {
        let connect = async {
            let Target { scheme, port, .. } = target;
            let host = guard.check_host(target.host)?;
            let uri: Uri = format!("{scheme}://{host}:{port}").parse().map_err(failed)?;
            match self.upstream.intercept(&uri) {
                // Only the operator's proxy may be able to resolve a private name.
                Some(proxy) if guard.trusts(&host) => {
                    tunnel(&proxy, format!("{host}:{port}")).await
                }
                // Given a name, that proxy would resolve it out of the guard's sight.
                Some(proxy) => {
                    let addresses = self.resolve(guard, host, port).await?;
                    first_to_connect(addresses, |address| tunnel(&proxy, address.to_string())).await
                }
                None => first_to_connect(self.resolve(guard, host, port).await?, direct).await,
            }
        };
        timeout(CONNECT_TIMEOUT, connect).await.map_err(|_| failed("it timed out"))?
    }

    async fn resolve(
        &self,
        guard: &Arc<Guard>,
        host: String,
        port: u16,
    ) -> Result<Vec<SocketAddr>, FetchError> {
        let permit = self.lookups.clone().acquire_owned().await.map_err(failed)?;
        let guard = guard.clone();
        // A lookup cannot be cancelled, so its permit must outlast a caller that gives up.
        let lookup = tokio::spawn(async move {
            let _permit = permit;
            guard.addresses(&host, port).await
        });
        lookup.await.map_err(failed)?
    }
}

/// Staggers the attempts, so that an address that never answers does not hold up the others.
async fn first_to_connect<F: Future<Output = Result<Box<dyn Stream>, FetchError>>>(
    addresses: Vec<SocketAddr>,
    connect: impl Fn(SocketAddr) -> F,
) -> Result<Box<dyn Stream>, FetchError> {
    let mut untried = addresses.into_iter().take(MAX_ADDRESSES);
    let mut attempts = FuturesUnordered::new();
    let mut last_error = failed("the host has no address");
    loop {
        attempts.extend(untried.next().map(&connect));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = sleep(ATTEMPT_DELAY), if untried.len() > 0 => {}
        }
    }
}

async fn direct(address: SocketAddr) -> Result<Box<dyn Stream>, FetchError> {
    let stream = TcpStream::connect(address).await.map_err(failed)?;
    stream.set_nodelay(true).map_err(failed)?;
    Ok(Box::new(stream))
}

/// Asks the operator's proxy for a tunnel to `authority`.
async fn tunnel(proxy: &Intercept, authority: String) -> Result<Box<dyn Stream>, FetchError> {
    let open = async {
        let uri = proxy.uri();
        let host = uri.host().filter(|_| uri.scheme_str() == Some("http"));
        let host = host.ok_or_else(|| io::Error::other("only an http:// proxy is supported"))?;
        let address = (host.trim_matches(['[', ']']), uri.port_u16().unwrap_or(80));
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;

        let mut request = Request::connect(&authority).header(HOST, &authority);
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new())?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let upgrade = async move {
            let response = sender.send_request(request).await.map_err(io::Error::other)?;
            if !response.status().is_success() {
                return Err(io::Error::other(format!("it answered {}", response.status())));
            }
            hyper::upgrade::on(response).await.map_err(io::Error::other)
        };
        let drive = async { connection.with_upgrades().await.map_err(io::Error::other) };
        let (upgraded, ()) = tokio::try_join!(upgrade, drive)?;
        Ok::<_, cheliped_plugin::BoxError>(upgraded)
    };
    let upgraded = open.await.map_err(|error| failed(format!("the gateway's proxy: {error}")))?;
    Ok(Box::new(TokioIo::new(upgraded)))
}

pub(super) fn failed(reason: impl fmt::Display) -> FetchError {
    FetchError::Connection(reason.to_string())
}
