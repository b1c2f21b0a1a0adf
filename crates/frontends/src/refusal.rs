//! Why a request is not served, apart from any protocol's form for that.

use std::time::Duration;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use cheliped_app::{Ending, Outcome};
use cheliped_gateway::Error;
use cheliped_types::FailureKind;

/// Why a request is not served. Each protocol sends it in its own form.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    /// The cause, in a word for programs.
    pub(crate) code: Option<&'static str>,
    /// The request's field that is at fault.
    pub(crate) field: Option<&'static str>,
    retry: Retry,
}

#[derive(Debug, Clone, Copy)]
enum Retry {
    AsUsual,
    After(Duration),
    /// That would repeat whatever the run's tools have done.
    Never,
}

impl Refusal {
    /// A refusal with `status`. The client is shown `message`.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: None, field: None, retry: Retry::AsUsual }
    }

    /// The refusal of a request whose credentials are missing, wrong or expired.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message).code("invalid_api_key")
    }

    /// Tells the client how long to wait before it tries again.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry: Retry::After(wait), ..self }
    }

    pub(crate) fn invalid(field: &'static str, problem: impl std::fmt::Display) -> Self {
        Self {
            field: Some(field),
            ..Self::new(StatusCode::BAD_REQUEST, format!("{field}: {problem}"))
        }
    }

    pub(crate) fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub(crate) fn never_retry(self) -> Self {
        Self { retry: Retry::Never, ..self }
    }

    /// Why a run has no answer, if it has none.
    pub(crate) fn of_ending(ending: &Ending) -> Option<Self> {
        let (status, code) = match &ending.outcome {
            Outcome::Error(failure) => match failure.kind {
                FailureKind::ContextOverflow => {
                    (StatusCode::BAD_REQUEST, "context_length_exceeded")
                }
                FailureKind::RateLimit => (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded"),
                FailureKind::Budget => (StatusCode::TOO_MANY_REQUESTS, "insufficient_quota"),
                other => (StatusCode::BAD_GATEWAY, other.as_str()),
            },
            Outcome::Timeout => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "aborted"),
        };
        Some(Self::new(status, ending.outcome.problem()?).code(code).never_retry())
    }

    /// The response with this status and `body`.
    pub(crate) fn respond(&self, body: impl IntoResponse) -> Response {
        let mut response = (self.status, body).into_response();
        let headers = response.headers_mut();
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        match self.retry {
            Retry::AsUsual => None,
            Retry::After(wait) => headers.insert(RETRY_AFTER, (wait.as_secs() + 1).into()),
            Retry::Never => headers.insert("x-should-retry", HeaderValue::from_static("false")),
        };
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::UnknownAgent(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::from_u16(error.http_status())
                .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        };
        let retry =
            if error.is_retryable() { Retry::After(Duration::ZERO) } else { Retry::AsUsual };
        Self { retry, ..Self::new(status, error.to_string()) }
    }
}
