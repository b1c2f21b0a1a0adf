//! OpenClaw's Control UI, from the folder `dist/control-ui` of its package. The page logs in over
//! the gateway's WebSocket, so its files need no login.

use std::path::PathBuf;

use axum::extract::State;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use sha2::{Digest, Sha256};
use tower_http::services::ServeDir;

/// Nothing comes from elsewhere, so that a model's Markdown cannot carry data out in an address.
const POLICY: &str = "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors 'none'; \
    style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; media-src 'self' data: blob:; \
    connect-src 'self' data: blob:; script-src 'self'";

/// Serves the Control UI in `root`. Every path that is no file is one of its screens, so give the
/// router to `HttpServer::pages`, or make it a fallback.
pub fn control_ui(root: impl Into<PathBuf>) -> Router {
    let root = root.into();
    let page = get(page).with_state(root.join("index.html"));
    let files = ServeDir::new(root)
        .append_index_html_on_directories(false)
        .precompressed_br()
        .precompressed_gzip();
    let settings = json!({ "basePath": "", "communityInvite": false, "automaticallyFetchFavicons": false, "terminalEnabled": false });
    Router::new()
        .route("/control-ui-config.json", get(Json(settings)))
        .route("/index.html", page.clone())
        .fallback_service(files.fallback(page))
}

async fn page(State(file): State<PathBuf>, headers: HeaderMap) -> Response {
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    if !accepted.is_some_and(|types| types.contains("text/html")) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let Ok(html) = tokio::fs::read_to_string(file).await else {
        return (StatusCode::SERVICE_UNAVAILABLE, "The Control UI's folder has no index.html.\n")
            .into_response();
    };
    // A screen's path may be any number of folders deep.
    let html = html.replace("=\"./", "=\"/").replacen(
        "<html",
        "<html data-openclaw-control-ui-base-path=\"\"",
        1,
    );
    let scripts = html
        .split("<script")
        .skip(1)
        .filter_map(|tag| Some(tag.split_once('>')?.1.split_once("</script>")?.0));
    let hashes =
        scripts.map(|script| format!(" 'sha256-{}'", STANDARD.encode(Sha256::digest(script))));
    let policy = hashes.fold(POLICY.to_owned(), |policy, hash| policy + &hash);
    let headers = [
        (CACHE_CONTROL, "no-cache"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, [(CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response()
}
