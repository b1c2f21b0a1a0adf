//! Files to and from the homeserver.

use std::time::Duration;

use bytes::Bytes;
use cheliped_delivery::{InboundError, OutgoingFile};
use cheliped_http::{Guard, GuardedClient};
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use serde::Deserialize;

use super::api::{Api, ApiError};
use crate::transport::{self, Fault, not_fetched};

const TIMEOUT: Duration = Duration::from_mins(5);
const MAX_REDIRECTS: u8 = 3;

impl Api {
    /// Gives the server the bytes, which nobody sees yet, and returns their `mxc:` address.
    pub(super) async fn upload(&self, file: &OutgoingFile) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Stored {
            content_uri: String,
        }
        let request = self
            .request(Method::POST, &["media", "v3", "upload"], &[("filename", &file.name)])
            .await?;
        let request = request.header(CONTENT_TYPE, &file.mime_type).body(file.bytes.clone());
        let stored: Stored =
            self.run(request.timeout(TIMEOUT)).await.map_err(ApiError::harmless)?;
        Ok(stored.content_uri)
    }

    pub(super) async fn download(
        &self,
        address: &str,
        max_bytes: usize,
    ) -> Result<Bytes, InboundError> {
        let is_name = |part: &str| !part.trim_matches('.').is_empty();
        let parts = address.strip_prefix("mxc://").and_then(|rest| rest.split_once('/'));
        let (server, id) = parts
            .filter(|(server, id)| is_name(server) && is_name(id))
            .ok_or_else(|| not_fetched("it has no mxc address"))?;
        let request = self
            .request(Method::GET, &["client", "v1", "media", "download", server, id], &[])
            .await;
        let mut response = request
            .map_err(not_fetched)?
            .timeout(TIMEOUT)
            .send()
            .await
            .map_err(Fault::from)
            .map_err(not_fetched)?;
        // A server may keep its files elsewhere, where the token must not go.
        let elsewhere =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        if let Some(url) = elsewhere.and_then(|it| it.to_str().ok()?.parse().ok()) {
            let client = GuardedClient::new(Guard::default(), MAX_REDIRECTS);
            response = client.get(url, &Default::default()).await.map_err(not_fetched)?;
        }
        if !response.status().is_success() {
            return Err(not_fetched(response.status()));
        }
        let body = transport::read(response, max_bytes).await.map_err(not_fetched)?;
        body.ok_or_else(|| not_fetched(format_args!("it has more than {max_bytes} bytes")))
    }
}
