//! The UI message stream of Vercel's AI SDK. An assistant's message is a run, and has its id.

mod finished;
mod history;
mod request;
mod stream;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use self::finished::Finished;
use self::request::ChatRequest;
use self::stream::Shown;
use crate::chat::Chat;
use crate::{Frontends, Refusal};

#[derive(Clone)]
struct AiSdk {
    frontends: Frontends,
    finished: Finished,
}

/// The SDK takes a response's text as its error's message.
struct Failure(Refusal);

impl Frontends {
    /// The routes of the AI SDK's `useChat`, under `/ai/chat`.
    pub fn ai_sdk(&self) -> Router {
        let routes = Router::new()
            .route("/ai/chat", post(send))
            .route("/ai/chat/{id}/stream", get(resume))
            .route("/ai/chat/{id}/messages", get(messages))
            .route("/ai/chat/{id}/stop", post(stop));
        self.with_cors(
            routes.with_state(AiSdk { frontends: self.clone(), finished: Finished::default() }),
        )
    }
}

async fn send(State(sdk): State<AiSdk>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let visit = sdk.frontends.admit(&head).await?;
    let request: ChatRequest = visit.json(body).await?;
    let chat = Chat::open(visit, &request.id).await?;
    let (run, shown) = request.carry_out(&chat).await?;
    Ok(stream::respond(chat, run, shown, sdk.finished))
}

async fn resume(
    State(sdk): State<AiSdk>,
    Path(id): Path<String>,
    head: Parts,
) -> Result<Response, Failure> {
    let chat = Chat::open(sdk.frontends.admit(&head).await?, &id).await?;
    Ok(match chat.last_run().await?.filter(|run| !sdk.finished.has(run.id())) {
        Some(run) => stream::respond(chat, run, Shown::default(), sdk.finished),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

#[derive(Deserialize)]
struct Paging {
    before: Option<u64>,
}

async fn messages(
    State(sdk): State<AiSdk>,
    Path(id): Path<String>,
    paging: Result<Query<Paging>, QueryRejection>,
    head: Parts,
) -> Result<Json<history::UiPage>, Failure> {
    let chat = Chat::open(sdk.frontends.admit(&head).await?, &id).await?;
    let paging = paging.map_err(|_| Refusal::invalid("before", "expected a page's next"))?;
    let queued = chat.conversation.pending().await?;
    queued.iter().for_each(|input| sdk.finished.keep_open(&input.run));
    Ok(Json(history::page(&chat, paging.before, queued).await?))
}

async fn stop(
    State(sdk): State<AiSdk>,
    Path(id): Path<String>,
    head: Parts,
) -> Result<Json<Value>, Failure> {
    let chat = Chat::open(sdk.frontends.admit(&head).await?, &id).await?;
    Ok(Json(json!({ "stopped": chat.stop_existing().await? })))
}

/// Arguments and results are JSON for the client, unless they are other text.
fn as_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

impl<E: Into<Refusal>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.0.respond(self.0.message.clone())
    }
}
