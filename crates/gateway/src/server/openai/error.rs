//! Errors in OpenAI's shape.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use cheliped_admission::Outcome;
use cheliped_agents::Error;
use cheliped_protocol::wire::ErrorCode;
use cheliped_types::FailureKind;
use serde_json::{Value, json};

use crate::error::to_wire;
use crate::server::bearer::Denied;

pub(super) struct ApiError {
    status: StatusCode,
    message: String,
    param: Option<&'static str>,
    code: Option<&'static str>,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), param: None, code: None, header: None }
    }

    /// A fault in the request's field `param`.
    pub(super) fn invalid(param: &'static str, problem: &str) -> Self {
        Self {
            param: Some(param),
            ..Self::new(StatusCode::BAD_REQUEST, format!("{param}: {problem}"))
        }
    }

    pub(super) fn no_model(message: String) -> Self {
        let error = Self::new(StatusCode::NOT_FOUND, message);
        Self { param: Some("model"), code: Some("model_not_found"), ..error }
    }

    /// The error for a run that has no answer.
    pub(super) fn ended(outcome: &Outcome) -> Self {
        let (status, code) = match outcome {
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
        Self { code: Some(code), ..Self::new(status, outcome.problem().unwrap_or_default()) }
            .not_to_repeat()
    }

    /// OpenAI's clients repeat a failed request unless told not to, and that would repeat whatever
    /// the run's tools have done.
    pub(super) fn not_to_repeat(self) -> Self {
        let header = (HeaderName::from_static("x-should-retry"), HeaderValue::from_static("false"));
        Self { header: Some(header.into()), ..self }
    }

    pub(super) fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_client_error() => "invalid_request_error",
            _ => "api_error",
        };
        let Self { message, param, code, .. } = self;
        json!({ "error": { "message": message, "type": kind, "param": param, "code": code } })
    }
}

impl From<Denied> for ApiError {
    fn from(denied: Denied) -> Self {
        let code = match denied {
            Denied::Token => "invalid_api_key",
            Denied::LockedOut(_) => "rate_limit_exceeded",
        };
        let error = Self::new(denied.status(), denied.to_string());
        Self { code: Some(code), header: Some(denied.header().into()), ..error }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let error = to_wire(error);
        let status = match error.code {
            ErrorCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        let header = error.retry_after_ms.map(|ms| (RETRY_AFTER, ms.div_ceil(1000).into()).into());
        Self { header, ..Self::new(status, error.message) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = Json(self.body());
        (self.status, AppendHeaders(self.header.map(|header| *header)), body).into_response()
    }
}
