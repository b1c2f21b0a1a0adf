//! The files that `media://<key>` addresses stand for.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use cheliped_store::digest::{digest, is_same_secret};
use cheliped_store::{StoreError, Table};
use cheliped_types::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Denied, Server, bearer};
use crate::error::store_failed;

const TICKET_LIFE: Duration = Duration::from_mins(5);

/// `GET /media/<key>`.
pub(super) async fn download(
    State(server): State<Arc<Server>>,
    Path(key): Path<String>,
    request: Parts,
) -> Result<Response, Denied> {
    bearer::authorize(&server, &request)?;
    Ok(file(&server, &key).await)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageRequest {
    source: String,
    meta: Option<String>,
    media_ticket: Option<String>,
}

/// A page cannot send a header for a picture. So the Control UI first asks about a file with its
/// token, and gets a ticket for that one file to put in the address.
pub(super) async fn for_page(
    State(server): State<Arc<Server>>,
    Query(asked): Query<PageRequest>,
    request: Parts,
) -> Result<Response, Denied> {
    let (key, now) =
        (asked.source.strip_prefix("media://").unwrap_or_default(), server.clock.now());
    let secret = match ticket_secret(&server).await {
        Ok(secret) => secret,
        Err(error) => return Ok(unavailable(error)),
    };
    if asked.meta.is_none() {
        let given = asked.media_ticket.unwrap_or_default();
        let until =
            given.split('.').next().and_then(|it| it.parse().ok()).map(Timestamp::from_millis);
        let until = until
            .filter(|until| now < *until && is_same_secret(&given, &ticket(secret, key, *until)));
        until.ok_or(Denied::Token)?;
        return Ok(file(&server, key).await);
    }
    bearer::authorize_reader(&server, &request).await?;
    let until = now + TICKET_LIFE;
    Ok(Json(match server.store.blob(key).await {
        Ok(Some(bytes)) => json!({
            "available": true,
            "sizeBytes": bytes.len(),
            "mediaTicket": ticket(secret, key, until),
            "mediaTicketExpiresAt": cheliped_sessions::utc_time(until),
        }),
        found => json!({ "available": false, "reason": "The file is not stored.", "retryable": found.is_err() }),
    })
    .into_response())
}

/// The first node that needs it draws it, so that any node honours another's tickets.
async fn ticket_secret(server: &Server) -> Result<&String, StoreError> {
    let draw = |stored: &mut Option<String>| {
        stored.get_or_insert_with(|| uuid::Uuid::new_v4().to_string()).clone()
    };
    let table = Table::new(server.store.clone(), "media-tickets");
    server.ticket_secret.get_or_try_init(|| table.update("secret", draw)).await
}

fn ticket(secret: &str, key: &str, until: Timestamp) -> String {
    let until = until.as_millis().to_string();
    format!("{until}.{}", digest(&[secret, key, &until], 16))
}

async fn file(server: &Server, key: &str) -> Response {
    match server.store.blob(key).await {
        // A browser must not run what an agent wrote as a page of the gateway's origin.
        Ok(Some(bytes)) => {
            ([(CONTENT_DISPOSITION, "attachment"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], bytes)
                .into_response()
        }
        Ok(None) => {
            (StatusCode::NOT_FOUND, "There is no such file, or it has expired.\n").into_response()
        }
        Err(error) => unavailable(error),
    }
}

fn unavailable(error: StoreError) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, store_failed(error).message).into_response()
}
