//! The server's own TLS.

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ServerConfig};

/// A certificate and its key, for [`HttpServer::serve_tls`](super::HttpServer::serve_tls). Clones
/// share a [renewal](Self::renew).
#[derive(Clone)]
pub struct Tls(Arc<RwLock<TlsAcceptor>>);

/// Why a certificate and a key cannot be served.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTls(String);

impl Tls {
    /// Reads a chain of certificates, the server's own first, and its private key.
    ///
    /// # Errors
    ///
    /// Fails if either is not PEM, or if the key is not the certificate's.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, InvalidTls> {
        Ok(Self(Arc::new(RwLock::new(acceptor(chain, key)?))))
    }

    /// Serves another certificate to the connections that come from now on.
    ///
    /// # Errors
    ///
    /// Fails as [`from_pem`](Self::from_pem) does, and the certificate stays as it was.
    pub fn renew(&self, chain: &[u8], key: &[u8]) -> Result<(), InvalidTls> {
        *self.0.write() = acceptor(chain, key)?;
        Ok(())
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.read().clone()
    }
}

fn acceptor(chain: &[u8], key: &[u8]) -> Result<TlsAcceptor, InvalidTls> {
    let not_pem = |what, error: pem::Error| InvalidTls(format!("the {what} is not PEM: {error}"));
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(|error| not_pem("certificate", error))?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|error| not_pem("key", error))?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without aws-lc")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                InvalidTls(format!("the certificate and the key do not fit: {error}"))
            })?;
    Ok(Arc::new(config).into())
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}
