//! The routes by which chat platforms post their messages.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use cheliped_delivery::WebhookRequest;

use super::Server;

const MAX_BODY_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn take(
    State(server): State<Arc<Server>>,
    request: Request,
) -> (StatusCode, String) {
    let receiver = server.gateway.process.receiver.clone();
    let path = request.uri().path().to_owned();
    if !receiver.has_webhook(&path) {
        return (StatusCode::NOT_FOUND, String::new());
    } else if request.method() != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, String::new());
    }
    let (head, body) = request.into_parts();
    let Ok(Some(body)) = tokio::time::timeout(
        TIMEOUT,
        server.gateway.buffers().read(body.into_data_stream(), MAX_BODY_BYTES),
    )
    .await
    else {
        return (
            StatusCode::PAYLOAD_TOO_LARGE,
            "The body must be at most 1 MiB, and come within 15 seconds.".into(),
        );
    };
    let mut request = WebhookRequest::default();
    request.headers = head
        .headers
        .iter()
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
        .collect();
    request.body = body.into();
    request.at = server.clock.now();

    // In a task of its own, so that a platform that hangs up does not leave a message half taken
    // in.
    let handled = tokio::spawn(async move { receiver.webhook(&path, request).await });
    match handled.await.ok().flatten() {
        Some(response) => (
            StatusCode::from_u16(response.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            response.body,
        ),
        None => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
    }
}
