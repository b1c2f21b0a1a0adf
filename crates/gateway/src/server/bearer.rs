//! The shared token on a plain HTTP request, under the same limit as any login.

use std::time::Duration;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::time::Instant;

use super::Server;
use super::peer::Peer;

#[derive(Debug, thiserror::Error)]
pub(super) enum Denied {
    #[error("This needs the header `Authorization: Bearer <gateway.auth.token>`.")]
    Token,
    /// The address is locked out for this much longer.
    #[error("Too many failed logins from this address; try again later.")]
    LockedOut(Duration),
}

pub(super) fn authorize(server: &Server, request: &Request) -> Result<(), Denied> {
    let (_, token) = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.trim().split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or(Denied::Token)?;
    let peer = Peer::of(request);
    let now = Instant::now();
    let mut throttle = server.throttle.lock();
    if let Some(left) = throttle.lockout(&peer, now) {
        return Err(Denied::LockedOut(left));
    }
    if !server.config.is_token(token.trim_start()) {
        throttle.failed(&peer, now);
        return Err(Denied::Token);
    }
    Ok(())
}

impl Denied {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Token => StatusCode::UNAUTHORIZED,
            Self::LockedOut(_) => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    pub(super) fn header(&self) -> (HeaderName, HeaderValue) {
        match self {
            Self::Token => (WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            Self::LockedOut(left) => (RETRY_AFTER, (left.as_secs() + 1).into()),
        }
    }
}

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        (self.status(), [self.header()], format!("{self}\n")).into_response()
    }
}
