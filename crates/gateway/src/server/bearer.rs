//! The shared token on a plain HTTP request, under the same limit as any login.

use std::time::Duration;

use axum::http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use cheliped_protocol::wire::Scope;
use tokio::time::Instant;

use super::Server;
use super::device::sha256_hex;
use super::peer::Peer;
use crate::devices::MAX_PAIRED;

/// Why a request does not count as an owner's.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Denied {
    /// It has no token, or a wrong one.
    #[error("This needs the header `Authorization: Bearer <gateway.auth.token>`.")]
    Token,
    /// The address is locked out for this much longer.
    #[error("Too many failed logins from this address; try again later.")]
    LockedOut(Duration),
}

pub(super) fn authorize(server: &Server, request: &Parts) -> Result<(), Denied> {
    let config = &server.config;
    let peer = Peer::of(&request.headers, &request.extensions, config);
    // A proxy's login comes with every request of a browser, also with one that another site makes.
    let vouched = peer.vouched.as_ref().filter(|_| peer.origin_is_allowed(&config.allowed_origins));
    if vouched.is_some_and(|it| Scope::ADMIN.is_within(&it.capped(&it.identity_scopes))) {
        return Ok(());
    }
    let token = token(&request.headers)
        .filter(|_| config.takes_secrets_from(&peer))
        .ok_or(Denied::Token)?;
    let now = Instant::now();
    let mut throttle = server.throttle.lock();
    if let Some(left) = throttle.lockout(&peer, now) {
        return Err(Denied::LockedOut(left));
    }
    if !config.is_token(token) {
        throttle.failed(&peer, now);
        return Err(Denied::Token);
    }
    Ok(())
}

/// As [`authorize`], but also for whoever may read through a paired device or the proxy.
pub(super) async fn authorize_reader(server: &Server, request: &Parts) -> Result<(), Denied> {
    let config = &server.config;
    let peer = Peer::of(&request.headers, &request.extensions, config);
    let vouched = peer.vouched.as_ref().filter(|_| peer.origin_is_allowed(&config.allowed_origins));
    let mut scopes =
        vouched.map(|it| it.capped(&[&it.identity_scopes[..], &it.device_scopes].concat()));
    if let Some(hash) =
        token(&request.headers).filter(|_| config.takes_secrets_from(&peer)).map(sha256_hex)
    {
        let paired = server.gateway.process.devices.devices.paired.list("", MAX_PAIRED).await;
        let device = paired.into_iter().flatten().find(|it| it.token_hashes.contains(&hash));
        scopes = device.map(|it| it.approval.device.scopes());
    }
    if scopes.is_some_and(|scopes| Scope::READ.is_within(&scopes)) {
        Ok(())
    } else {
        authorize(server, request)
    }
}

pub(super) fn token(headers: &axum::http::HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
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
