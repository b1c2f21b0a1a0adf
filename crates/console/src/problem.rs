//! Why a request is not served, in a sentence that the page shows.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cheliped_gateway::Error;
use cheliped_protocol::wire::{self, ErrorCode};

pub(crate) struct Problem(pub(crate) StatusCode, pub(crate) String);

impl Problem {
    pub(crate) fn invalid(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = StatusCode::from_u16(error.http_status());
        Self(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), error.to_string())
    }
}

impl From<wire::Error> for Problem {
    fn from(error: wire::Error) -> Self {
        match error.code {
            ErrorCode::Unavailable => Self(StatusCode::SERVICE_UNAVAILABLE, error.message),
            _ => Self::invalid(error.message),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
