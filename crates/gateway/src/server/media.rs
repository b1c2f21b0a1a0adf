//! `GET /media/<key>`: the file that a `media://<key>` address stands for.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_DISPOSITION, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use tokio::time::Instant;

use super::Server;
use super::peer::Peer;
use crate::methods::store_failed;

pub(super) async fn download(
    State(server): State<Arc<Server>>,
    Path(key): Path<String>,
    request: Request,
) -> Response {
    if let Err(status) = authorize(&server, &request) {
        return (status, "This needs the header `Authorization: Bearer <gateway.auth.token>`.\n")
            .into_response();
    }
    match server.core.store.blob(&key).await {
        // A browser must not run what an agent wrote as a page of the gateway's origin.
        Ok(Some(bytes)) => {
            ([(CONTENT_DISPOSITION, "attachment"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], bytes)
                .into_response()
        }
        Ok(None) => {
            (StatusCode::NOT_FOUND, "There is no such file, or it has expired.\n").into_response()
        }
        Err(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, store_failed(error).message).into_response()
        }
    }
}

fn authorize(server: &Server, request: &Request) -> Result<(), StatusCode> {
    let token = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let token = token.filter(|token| !token.is_empty()).ok_or(StatusCode::UNAUTHORIZED)?;
    let (mut throttle, peer, now) = (server.throttle.lock(), Peer::of(request), Instant::now());
    if throttle.lockout(&peer, now).is_some() {
        return Err(StatusCode::TOO_MANY_REQUESTS);
    }
    if !server.config.is_token(token) {
        throttle.failed(&peer, now);
        return Err(StatusCode::UNAUTHORIZED);
    }
    Ok(())
}
