//! `POST /worker/<endpoint>`. Every answer is a stream of server-sent events.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use cheliped_remote::{Answer, DispatchError, Endpoint};
use futures::TryStreamExt;
use tokio::time::Instant;

use super::Server;
use super::peer::Peer;

/// A model's request may hold 20 MiB of images, in base64.
const MAX_BODY_BYTES: usize = 64 << 20;

pub(super) async fn serve(
    State(server): State<Arc<Server>>,
    Path(endpoint): Path<Endpoint>,
    request: Request,
) -> Response {
    let (status, text) = match Box::pin(handle(&server, endpoint, request)).await {
        Ok(answer) => {
            let events = answer.map_ok(|message| [b"data: ", &*message, b"\n\n"].concat());
            return (
                [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-store")],
                Body::from_stream(events),
            )
                .into_response();
        }
        Err(DispatchError::Unauthorized) => (StatusCode::UNAUTHORIZED, String::new()),
        Err(DispatchError::Fenced) => (StatusCode::CONFLICT, String::new()),
        Err(DispatchError::Refused(why)) => (StatusCode::BAD_REQUEST, why),
        Err(other) => (StatusCode::SERVICE_UNAVAILABLE, other.to_string()),
    };
    (status, text).into_response()
}

async fn handle(
    server: &Server,
    endpoint: Endpoint,
    request: Request,
) -> Result<Answer, DispatchError> {
    let peer = Peer::of(request.headers(), request.extensions(), &server.config);
    let token = super::bearer::token(request.headers()).unwrap_or_default().to_owned();
    // A job's token cannot be guessed, and may simply have expired.
    let is_login = endpoint != Endpoint::Response;
    if is_login && server.throttle.lock().lockout(&peer, Instant::now()).is_some() {
        return Err(DispatchError::Unavailable("too many logins have failed".into()));
    }
    let services = server.gateway.process.agents.services();
    let pass = services.workers.authorize(endpoint, &token).await.inspect_err(|error| {
        if is_login && *error == DispatchError::Unauthorized {
            server.throttle.lock().failed(&peer, Instant::now());
        }
    })?;
    let body = to_bytes(request.into_body(), MAX_BODY_BYTES).await;
    let body = body.map_err(|error| DispatchError::Refused(error.to_string()))?;
    services.workers.answer(pass, services.hosts.clone(), &body).await
}
