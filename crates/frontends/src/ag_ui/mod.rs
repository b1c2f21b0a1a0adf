//! AG-UI. A thread is a conversation. One of its runs lasts through several of AG-UI's, if it waits
//! for the client in between.

mod request;
mod stream;
mod thread;

use axum::extract::{Path, Request, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use self::request::RunInput;
use self::stream::Event;
use crate::chat::Chat;
use crate::visit::{self, MAX_BODY_BYTES};
use crate::{Frontends, Refusal};

struct Failure(Refusal);

impl Frontends {
    /// The routes of AG-UI's `HttpAgent`, under `/ag-ui`.
    pub fn ag_ui(&self) -> Router {
        let routes =
            Router::new().route("/ag-ui", post(run)).route("/ag-ui/{thread}/stop", post(stop));
        self.with_cors(routes.with_state(self.clone()))
    }
}

async fn run(State(frontends): State<Frontends>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let visit = frontends.admit(&head).await?;
    let body = visit.read(body, MAX_BODY_BYTES).await?;
    let (input, held): (RunInput, _) = (visit::parse(&body)?, visit::parse(&body)?);
    drop(body);
    let chat = Chat::open(visit, &input.ids.thread_id).await?;
    let ids = input.ids.clone();
    let plan = input.carry_out(&chat, held).await?;
    Ok(stream::respond(chat, ids, plan))
}

async fn stop(
    State(frontends): State<Frontends>,
    Path(thread): Path<String>,
    head: Parts,
) -> Result<Json<Value>, Failure> {
    let chat = Chat::open(frontends.admit(&head).await?, &thread).await?;
    Ok(Json(json!({ "stopped": chat.stop_existing().await? })))
}

impl<E: Into<Refusal>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.0.respond(Json(Event::error(&self.0)))
    }
}
