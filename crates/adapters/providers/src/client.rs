use std::sync::Arc;
use std::time::Duration;

use cheliped_protocol::FailureKind;
use cheliped_worker::ModelError;
use reqwest::{Client, Proxy, Url, redirect};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An HTTP client that is made on first use, since reading the system's certificates takes longer
/// than all the rest of a gateway's start.
#[derive(Clone, Default)]
pub(crate) struct LazyClient {
    proxy: Option<Proxy>,
    /// Clones share it, and with it their connections.
    client: Arc<OnceCell<Client>>,
}

impl LazyClient {
    pub(crate) fn through(proxy: Proxy) -> Self {
        Self { proxy: Some(proxy), client: Arc::default() }
    }

    /// The client for `url`, whose scheme must be the same in each call.
    pub(crate) async fn get(&self, url: &Url) -> Result<&Client, ModelError> {
        let make = || async {
            let (needs_tls, proxy) = (url.scheme() == "https", self.proxy.clone());
            tokio::task::spawn_blocking(move || build(needs_tls, proxy)).await?
        };
        self.client.get_or_try_init(make).await.map_err(|error: BoxError| {
            ModelError::new(FailureKind::Unreachable, format!("cannot set up HTTP: {error}"))
        })
    }
}

fn build(needs_tls: bool, proxy: Option<Proxy>) -> Result<Client, BoxError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without aws-lc")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    let tls = if needs_tls {
        tls.with_platform_verifier()?
    } else {
        tls.with_root_certificates(RootCertStore::empty())
    };
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .user_agent(concat!("cheliped/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        // A redirect would carry our key to an address that nobody configured.
        .redirect(redirect::Policy::none())
        .no_proxy();
    Ok(proxy.into_iter().fold(builder, reqwest::ClientBuilder::proxy).build()?)
}
