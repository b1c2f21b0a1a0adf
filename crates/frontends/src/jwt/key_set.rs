//! An issuer's published keys, which it replaces from time to time.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use cheliped_app::Buffers;
use cheliped_http::LazyClient;
use cheliped_store::BoxError;
use parking_lot::Mutex;
use reqwest::Url;
use serde::Deserialize;
use tokio::time::Instant;

use super::key::{Jwk, Key};
use crate::Refusal;

const FRESH: Duration = Duration::from_mins(10);
/// Anybody can send a token with an unknown key, so that causes a fetch only this often.
const PAUSE: Duration = Duration::from_secs(10);
/// How long keys stay good while their issuer cannot be reached.
const KEPT: Duration = Duration::from_hours(24);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;

type Named = Vec<(Option<String>, Key)>;

#[derive(Debug)]
pub(super) struct KeySet {
    url: Url,
    http: LazyClient,
    fetched: Mutex<Option<(Instant, Named)>>,
    /// Held during a fetch.
    last_try: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
struct Published {
    keys: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    kid: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    #[serde(flatten)]
    key: Jwk,
}

impl KeySet {
    pub(super) fn at(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        let host = url.host_str()?.trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let (http, fetched, last_try) = Default::default();
        (url.scheme() == "https" || (url.scheme() == "http" && is_local)).then_some(Self {
            url,
            http,
            fetched,
            last_try,
        })
    }

    /// The keys that may have signed a token that names the key `id`.
    pub(super) async fn keys(self: &Arc<Self>, id: Option<&str>) -> Result<Vec<Key>, Refusal> {
        if let Some(keys) = self.known(id, FRESH).filter(|keys| !keys.is_empty()) {
            return Ok(keys);
        }
        // In a task of its own, so that a client that hangs up does not undo the try.
        let _ = tokio::spawn(self.clone().refresh()).await;
        let why = "The keys that verify tokens cannot be fetched.";
        self.known(id, KEPT)
            .ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why).retry_after(PAUSE))
    }

    async fn refresh(self: Arc<Self>) {
        let mut last_try = self.last_try.lock().await;
        if last_try.is_none_or(|at| at.elapsed() >= PAUSE) {
            match self.fetch().await {
                Ok(keys) => *self.fetched.lock() = Some((Instant::now(), keys)),
                Err(error) => tracing::warn!(%error, "cannot fetch the keys that verify tokens"),
            }
            *last_try = Some(Instant::now());
        }
    }

    fn known(&self, id: Option<&str>, within: Duration) -> Option<Vec<Key>> {
        let fetched = self.fetched.lock();
        let (_, keys) = fetched.as_ref().filter(|(at, _)| at.elapsed() < within)?;
        let fitting =
            keys.iter().filter(|(own, _)| id.is_none() || own.is_none() || own.as_deref() == id);
        Some(fitting.map(|(_, key)| key.clone()).collect())
    }

    async fn fetch(&self) -> Result<Named, BoxError> {
        let request = self.http.get(&self.url).await?.get(self.url.clone()).timeout(TIMEOUT);
        let response = request
            .send()
            .await
            .and_then(|it| it.error_for_status())
            .map_err(reqwest::Error::without_url)?;
        let body = Buffers::default().read(response.bytes_stream(), MAX_BYTES).await;
        let published: Published =
            serde_json::from_slice(&body.ok_or("the answer broke off, or is too long")?)?;
        let signing =
            published.keys.into_iter().filter(|entry| entry.purpose.as_deref() != Some("enc"));
        Ok(signing.filter_map(|entry| Some((entry.kid, Key::from_jwk(entry.key)?))).collect())
    }
}
