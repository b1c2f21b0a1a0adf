use std::error::Error;
use std::iter::successors;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;

/// Why a connection or a request failed. The text may hold secrets.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("the server refused the credentials")]
    Unauthorized,
    #[error("the server did not answer within {0:?}")]
    Timeout(Duration),
    #[error("{0}")]
    Other(String),
}

impl ServerError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self::Other(reason.into())
    }

    /// The innermost cause, since the layers around it name only types of the SDK.
    pub(crate) fn caused_by(error: &(dyn Error + 'static)) -> Self {
        let cause = successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::new(cause.to_string())
    }
}

/// Runs `work`, and fails if it outlasts `timeout`.
pub(crate) async fn within<T, E: Into<ServerError>>(
    timeout: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, ServerError> {
    let result = tokio::time::timeout(timeout, work).await;
    result.map_err(|_| ServerError::Timeout(timeout))?.map_err(Into::into)
}

impl From<ServiceError> for ServerError {
    fn from(error: ServiceError) -> Self {
        match error {
            _ if error.auth_challenge().is_some() => Self::Unauthorized,
            ServiceError::McpError(error) => Self::new(error.message),
            ServiceError::TransportClosed => Self::new("the connection closed"),
            ServiceError::TransportSend(error) => Self::caused_by(&error),
            ServiceError::ResponseTooLarge { .. } => Self::new("the answer is too large"),
            error => Self::new(error.to_string()),
        }
    }
}

impl From<ClientInitializeError> for ServerError {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            _ if error.auth_challenge().is_some() => Self::Unauthorized,
            ClientInitializeError::TransportError { error, .. } => Self::caused_by(&error),
            ClientInitializeError::ConnectionClosed(_) => Self::new("the connection closed"),
            error => Self::new(error.to_string()),
        }
    }
}
