//! Errors in OpenAI's shape.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::Refusal;

pub(super) struct ApiError(Refusal);

pub(super) fn body(Refusal { status, message, field, code, .. }: &Refusal) -> Value {
    let kind = match *status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_client_error() => "invalid_request_error",
        _ => "api_error",
    };
    json!({ "error": { "message": message, "type": kind, "param": field, "code": code } })
}

impl<E: Into<Refusal>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.0.respond(Json(body(&self.0)))
    }
}
