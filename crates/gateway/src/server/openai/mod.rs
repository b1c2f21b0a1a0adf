//! OpenAI's Chat Completions API. A "model" is an agent, and a completion is one run of it.

mod completion;
mod error;
mod feed;
mod limits;
mod models;
mod request;
mod response;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use tracing::Instrument;

use self::completion::Completion;
use self::error::ApiError;
pub use self::limits::FileLimits;
use self::request::ChatRequest;
use super::{Server, ServerConfig, bearer};

const MAX_BODY_BYTES: usize = 20 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn routes(config: &ServerConfig) -> Router<Arc<Server>> {
    if !config.chat_completions {
        return Router::new();
    }
    Router::new()
        .route("/v1/chat/completions", post(complete))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*id}", get(models::get))
}

async fn complete(
    State(server): State<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let (parts, body) = request.into_parts();
    bearer::authorize(&server, &parts)?;
    let request = Request::from_parts(parts, body);
    let (head, body) = request.into_parts();
    let Ok(Some(body)) =
        tokio::time::timeout(TIMEOUT, server.memory.read(body, MAX_BODY_BYTES)).await
    else {
        let why = "the body must be at most 20 MiB, and come within a minute";
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    };
    let chat = ChatRequest::parse(&body)?;
    drop(body);
    chat.check_images(&server.config.images)?;
    let options = chat.options();
    let services = server.gateway.process.agents.services();
    let params =
        chat.into_params(&services.settings.roster, &services.sessions, &head.headers).await?;
    let traceparent = head.headers.get("traceparent").and_then(|value| value.to_str().ok());
    let span = tracing::debug_span!("chat_completion", otel.kind = "server");
    let span = services.settings.worker.join_trace(span, traceparent);
    drop(services);
    let completion = Completion::start(&server, params, &options).instrument(span).await?;
    if options.is_streamed {
        Ok(response::streamed(completion, options))
    } else {
        response::whole(completion, options).await
    }
}
