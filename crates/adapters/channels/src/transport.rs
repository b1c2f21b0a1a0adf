//! What a failed HTTP request says about whether it arrived.

use std::time::Duration;

use cheliped_delivery::SendError;
use cheliped_http::SetupError;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// A request without a usable answer. It never quotes the URL.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("cannot connect: {0}")]
    NotSent(String),
    #[error("no clear answer: {0}")]
    Unanswered(String),
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let is_unsent = error.is_connect() || error.is_builder();
        let cause = cheliped_http::root_cause(error);
        if is_unsent { Self::NotSent(cause) } else { Self::Unanswered(cause) }
    }
}

impl From<SetupError> for Fault {
    fn from(error: SetupError) -> Self {
        Self::NotSent(error.to_string())
    }
}

impl From<Fault> for SendError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::NotSent(_) => Self::Retryable(fault.to_string()),
            Fault::Unanswered(_) => Self::Unknown(fault.to_string()),
        }
    }
}

/// The wait after a 429: what the server `asked` for, within reason.
pub(crate) fn wait(asked: Option<Duration>) -> Duration {
    asked.unwrap_or(Duration::from_secs(5)).min(LONGEST_WAIT)
}

/// Reads what a platform has sent, even if it has cut a text in the middle of an emoji.
#[cfg(any(feature = "discord", feature = "matrix", feature = "slack", feature = "telegram"))]
pub(crate) fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(&cheliped_types::json::well_formed(json))
}

/// The body, or `None` if it has more than `max_bytes`.
#[cfg(any(feature = "discord", feature = "matrix", feature = "slack", feature = "telegram"))]
pub(crate) async fn read(
    response: reqwest::Response,
    max_bytes: usize,
) -> Result<Option<bytes::Bytes>, Fault> {
    let body = cheliped_http::read_body(response, max_bytes).await?;
    Ok((body.len() <= max_bytes).then(|| body.into()))
}

/// The error for a message's file that cannot be downloaded.
#[cfg(any(feature = "discord", feature = "matrix", feature = "slack"))]
pub(crate) fn not_fetched(cause: impl std::fmt::Display) -> cheliped_delivery::InboundError {
    cheliped_delivery::InboundError::Failed(format!("cannot fetch the file: {cause}"))
}
