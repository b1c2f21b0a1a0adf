//! Connections to a mail server. Only one on a loopback address may go without TLS.

use std::fmt::Debug;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use reqwest::Url;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Duplex for T {}

pub(super) type Stream = Box<dyn Duplex>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Security {
    Tls,
    StartTls,
    None,
}

#[derive(Debug)]
pub(super) struct Server {
    host: String,
    port: u16,
    pub(super) security: Security,
    tls: OnceCell<Arc<ClientConfig>>,
}

impl Server {
    /// Reads a URL of `scheme`, or of that with an `s`. Each of the two has its usual port.
    pub(super) fn parse(url: &str, scheme: &str, [plain, secure]: [u16; 2]) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| url.username().is_empty())?;
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        let (security, port) = match url.scheme().strip_prefix(scheme)? {
            "s" => (Security::Tls, secure),
            "" if host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()) => {
                (Security::None, plain)
            }
            "" => (Security::StartTls, plain),
            _ => return None,
        };
        Some(Self { host, port: url.port().unwrap_or(port), security, tls: OnceCell::new() })
    }

    pub(super) async fn connect(&self) -> io::Result<Stream> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match self.security {
            Security::Tls => self.secure(Box::new(stream)).await,
            Security::StartTls | Security::None => Ok(Box::new(stream)),
        }
    }

    pub(super) async fn secure(&self, stream: Stream) -> io::Result<Stream> {
        let settings = || async { cheliped_http::trusting_tls().await.map(Arc::new) };
        let tls = self.tls.get_or_try_init(settings).await.map_err(io::Error::other)?;
        let name = self.host.clone().try_into().map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(tls.clone()).connect(name, stream).await?))
    }
}
