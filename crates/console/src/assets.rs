//! The page's files, which are part of the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, Redirect};
use axum::routing::get;

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../assets/", $name))),)+)+]
    };
}

/// They need no login, since they hold no data. The page names them by relative addresses.
pub(crate) fn routes() -> Router {
    let files = files! {
        "text/css; charset=utf-8": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript; charset=utf-8":
            "api.js", "attachments.js", "channels.js", "chat.js", "composer.js", "dialog.js", "dom.js",
            "format.js", "heartbeats.js", "job.js", "job-form.js", "jobs.js", "live.js",
            "login.js", "main.js", "markdown.js", "messages.js", "outbox.js", "run.js",
            "runs.js", "sessions.js", "usage.js", "waiting.js", "widgets.js";
    };
    let page = Router::new()
        .route("/console", get(Html(include_str!("../assets/index.html"))))
        .route("/console/", get(Redirect::temporary("../console")));
    files.into_iter().fold(page, |routes, (path, kind, text)| {
        routes.route(path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
