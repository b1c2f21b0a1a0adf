//! Requests to addresses that a server has named.

use std::time::Duration;

use cheliped_http::LazyClient;
use cheliped_types::text;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::LoginError;
use crate::failure::Failure;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Web {
    pub(super) http: LazyClient,
    /// The MCP server's address.
    pub(super) server: Url,
}

impl Web {
    /// Takes `https`, and `http` only on a host that the operator already reaches that way.
    pub(super) fn checked(&self, address: &str) -> Result<Url, LoginError> {
        let is_safe = |url: &Url| {
            url.scheme() == "https"
                || (url.scheme() == self.server.scheme() && url.host() == self.server.host())
        };
        let url = Url::parse(address).ok().filter(is_safe);
        url.ok_or_else(|| LoginError::failed("the server named an address that is not https"))
    }

    pub(super) async fn request(
        &self,
        method: Method,
        address: &str,
    ) -> Result<RequestBuilder, LoginError> {
        let url = self.checked(address)?;
        let client = self.http.get(&url).await.map_err(LoginError::failed)?;
        Ok(client.request(method, url).header(ACCEPT, "application/json").timeout(PATIENCE))
    }
}

/// Sends `request` and reads the answer. Of a body, an error quotes only the OAuth error code.
pub(super) async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, LoginError> {
    #[derive(Deserialize)]
    struct Refusal {
        error: String,
    }
    let failed =
        |error: reqwest::Error| LoginError::failed(Failure::caused_by(&error.without_url()));
    let mut response = request.send().await.map_err(failed)?;
    let (status, mut body) = (response.status(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > MAX_BYTES {
            return Err(LoginError::failed("an answer is too large"));
        }
    }
    // Some authorities refuse with the status 200.
    if let Ok(Refusal { error }) = serde_json::from_slice(&body)
        && !status.is_server_error()
    {
        return Err(LoginError::Refused(text::preview(&error, 100)));
    }
    let answer = serde_json::from_slice(&body).ok().filter(|_| status.is_success());
    answer.ok_or_else(|| LoginError::failed(format!("an unusable answer with HTTP {status}")))
}
