//! `GET /metrics`.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::Server;
use super::bearer::{self, Denied};
use crate::metrics::Exposition;

pub(super) async fn scrape(
    State(server): State<Arc<Server>>,
    request: Request,
) -> Result<impl IntoResponse, Denied> {
    bearer::authorize(&server, &request)?;
    let text = Exposition(&server.core).to_string();
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
