use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Proxy, Url, redirect};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;

use crate::{Guard, SetupError};

/// A client that is made on first use, since reading the system's certificates takes longer than
/// all the rest of a gateway's start. Clones share their connections.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = cheliped_http::LazyClient::default();
/// let url: reqwest::Url = "https://api.example.com/status".parse()?;
/// let response = client.get(&url).await?.get(url).send().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct LazyClient {
    proxy: Option<Proxy>,
    resolver: Option<Arc<Guard>>,
    /// For `http`, and for `https`.
    clients: Arc<(OnceCell<Client>, OnceCell<Client>)>,
}

impl LazyClient {
    /// Creates a client that goes through `proxy`. The default client uses none.
    pub fn through(proxy: Proxy) -> Self {
        Self { proxy: Some(proxy), ..Self::default() }
    }

    pub(crate) fn resolving_with(guard: Arc<Guard>) -> Self {
        Self { resolver: Some(guard), ..Self::default() }
    }

    /// Returns the client for the scheme of `url`, and builds it if this is its first use.
    ///
    /// # Errors
    ///
    /// Fails if TLS cannot be set up. The next call tries again.
    pub async fn get(&self, url: &Url) -> Result<&Client, SetupError> {
        let make = || async {
            let builder = builder(url).await?;
            let builder = self.resolver.iter().cloned().fold(builder, ClientBuilder::dns_resolver);
            self.proxy
                .iter()
                .cloned()
                .fold(builder, ClientBuilder::proxy)
                .build()
                .map_err(SetupError::new)
        };
        let (plain, secure) = &*self.clients;
        if is_secure(url) { secure } else { plain }.get_or_try_init(make).await
    }
}

impl fmt::Debug for LazyClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LazyClient").finish_non_exhaustive()
    }
}

fn is_secure(url: &Url) -> bool {
    matches!(url.scheme(), "https" | "wss")
}

/// Starts a client with the settings of a [`LazyClient`], for addresses with the scheme of `url`.
///
/// # Errors
///
/// Fails as [`tls`] does.
pub async fn builder(url: &Url) -> Result<ClientBuilder, SetupError> {
    Ok(Client::builder()
        .tls_backend_preconfigured(tls(url).await?)
        .user_agent(concat!("cheliped/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .pool_max_idle_per_host(256)
        // A redirect would carry our key to an address that nobody configured.
        .redirect(redirect::Policy::none())
        .no_proxy())
}

/// Builds the TLS settings for addresses with the scheme of `url`. For `https` and `wss` they trust
/// the system's certificates, and for any other scheme they trust none.
///
/// # Errors
///
/// Fails if the system's certificates cannot be read.
pub async fn tls(url: &Url) -> Result<ClientConfig, SetupError> {
    if is_secure(url) {
        return trusting_tls().await;
    }
    Ok(tls_builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

/// Builds TLS settings that trust the system's certificates, for any protocol.
///
/// # Errors
///
/// Fails if the system's certificates cannot be read.
pub async fn trusting_tls() -> Result<ClientConfig, SetupError> {
    let tls = tls_builder()?;
    let read = tokio::task::spawn_blocking(|| tls.with_platform_verifier()).await;
    Ok(read.map_err(SetupError::new)?.map_err(SetupError::new)?.with_no_client_auth())
}

fn tls_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, SetupError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without aws-lc")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    ClientConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .map_err(SetupError::new)
}
