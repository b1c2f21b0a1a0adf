//! The transport between a worker and its gateways.

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_types::words;
use futures::stream::BoxStream;

/// The way to a gateway, or to any of those that share a store.
#[async_trait]
pub trait Dispatcher: Send + Sync + 'static {
    /// Sends `body` to `endpoint`. Dropping the future or the answer must end the request.
    ///
    /// # Errors
    ///
    /// Passes on the gateway's error. A failure of the transport is [`DispatchError::Unavailable`].
    async fn request(
        &self,
        endpoint: Endpoint,
        token: &str,
        body: Bytes,
    ) -> Result<Answer, DispatchError>;
}

/// The messages that answer a request, as they come. Each is one line of JSON.
pub type Answer = BoxStream<'static, Result<Bytes, DispatchError>>;

words! {
    /// What a worker asks for. Over HTTP, the word is the path after `/worker/`.
    pub enum Endpoint {
        /// The jobs on offer, from now on.
        Stream = "stream",
        /// To take a job, and all that it needs for that.
        SessionContext = "session-context",
        /// Anything within a job.
        Response = "response",
    }
}

/// Why a request has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DispatchError {
    /// The token is wrong, or has expired.
    #[error("the gateway does not accept the token")]
    Unauthorized,
    /// The job is over, or another worker has it.
    #[error("the run's lease is lost")]
    Fenced,
    /// The request would be refused again.
    #[error("the gateway refuses the request: {0}")]
    Refused(String),
    /// The request may or may not have taken effect.
    #[error("the gateway cannot be reached: {0}")]
    Unavailable(String),
}
