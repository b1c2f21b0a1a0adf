//! Posting messages.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cheliped_delivery::{Outgoing, SendError};
use cheliped_http::LazyClient;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response, Url};
use tokio::task::spawn_blocking;

use super::payload;
use super::signature::{ID, Key, SIGNATURE, TIMESTAMP};
use crate::transport::{self, Fault};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Poster {
    url: Url,
    key: Key,
    http: LazyClient,
}

impl Poster {
    pub(super) fn new(url: Url, key: Key) -> Self {
        Self { url, key, http: LazyClient::default() }
    }

    pub(super) async fn post(&self, message: &Outgoing) -> Result<String, SendError> {
        let client = self.http.get(&self.url).await.map_err(Fault::from)?;
        let request = client.post(self.url.clone()).timeout(TIMEOUT);
        let key = self.key.clone();
        let owned = message.clone();
        // Encoding and signing a large file takes too long for the runtime's own threads.
        let request = spawn_blocking(move || sign(request, &key, &owned))
            .await
            .map_err(|error| SendError::Retryable(error.to_string()))?
            .map_err(|error| SendError::Permanent(error.to_string()))?;
        outcome(&request.send().await.map_err(Fault::from)?)?;
        Ok(id(message))
    }
}

fn sign(
    request: RequestBuilder,
    key: &Key,
    message: &Outgoing,
) -> serde_json::Result<RequestBuilder> {
    let id = id(message);
    let body = payload::write(message)?;
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
    Ok(request
        .header(SIGNATURE, key.sign(&id, &now, &body))
        .header(ID, id)
        .header(TIMESTAMP, now)
        .header(CONTENT_TYPE, "application/json")
        .body(body))
}

/// The message's key, with `%XX` for what a header cannot hold and for the signature's separator.
fn id(message: &Outgoing) -> String {
    let escape = |byte: u8| match byte {
        b'!'..=b'~' if !matches!(byte, b'.' | b'%') => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    message.key.bytes().map(escape).collect()
}

fn outcome(response: &Response) -> Result<(), SendError> {
    let text = format!("the receiver answered {}", response.status());
    Err(match (response.status().as_u16(), retry_after(response)) {
        (200..300, _) => return Ok(()),
        (429, asked) | (503, asked @ Some(_)) => SendError::RateLimited(transport::wait(asked)),
        (408 | 503, _) => SendError::Retryable(text),
        // The receiver may have failed after it acted on the message.
        (500.., _) => SendError::Unknown(text),
        _ => SendError::Permanent(text),
    })
}

fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until)
}
