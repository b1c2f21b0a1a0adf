//! `GET /metrics`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::IntoResponse;

use super::Server;
use super::bearer::{self, Denied};

pub(super) async fn scrape(
    State(server): State<Arc<Server>>,
    request: Parts,
) -> Result<impl IntoResponse, Denied> {
    bearer::authorize(&server, &request)?;
    let text = server.gateway.metrics();
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
