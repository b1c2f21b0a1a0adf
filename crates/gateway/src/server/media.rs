//! `GET /media/<key>`: the file that a `media://<key>` address stands for.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::{Server, bearer};
use crate::error::store_failed;

pub(super) async fn download(
    State(server): State<Arc<Server>>,
    Path(key): Path<String>,
    request: Parts,
) -> Response {
    if let Err(denied) = bearer::authorize(&server, &request) {
        return denied.into_response();
    }
    match server.store.blob(&key).await {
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
