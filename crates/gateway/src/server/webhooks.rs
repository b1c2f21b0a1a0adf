//! The routes by which chat platforms post their messages.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::post;
use cheliped_delivery::{Account, WebhookRequest};

use crate::channels::AccountInbox;
use crate::core::Core;

const MAX_BODY_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn routes(core: &Arc<Core>) -> Router {
    core.courier.accounts().iter().fold(Router::new(), |router, account| {
        let Some(webhook) = account.channel().inbound().and_then(|inbound| inbound.webhook())
        else {
            return router;
        };
        let (core, own) = (core.clone(), account.clone());
        router.route(webhook.path(), post(move |request| take(core, own, request)))
    })
}

async fn take(core: Arc<Core>, account: Arc<Account>, request: Request) -> (StatusCode, String) {
    let (head, body) = request.into_parts();
    let Ok(Ok(body)) = tokio::time::timeout(PATIENCE, to_bytes(body, MAX_BODY_BYTES)).await else {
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
    (request.body, request.at) = (body, core.clock.now());

    // In a task of its own, so that a platform that hangs up does not leave a message half taken in.
    let inbox = AccountInbox { core: Arc::downgrade(&core), account };
    let handled = tokio::spawn(async move {
        Some(inbox.account.channel().inbound()?.webhook()?.handle(&request, &inbox).await)
    });
    match handled.await.ok().flatten() {
        Some(response) => (
            StatusCode::from_u16(response.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            response.body,
        ),
        None => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
    }
}
