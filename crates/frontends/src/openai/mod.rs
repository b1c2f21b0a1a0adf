//! OpenAI's Chat Completions and Responses. A "model" is an agent, and a request is one of its runs,
//! or the part of one up to the next calls of the client's tools.

mod chat;
mod error;
mod models;
mod prompt;
mod reply;
mod responses;
mod settings;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use serde::Deserialize;

use crate::{FileLimits, Frontends};

/// Limits on what a request in OpenAI's form may hold. By default only the gateway's own apply.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "an object")]
#[non_exhaustive]
pub struct RequestLimits {
    /// The limits on images.
    pub images: FileLimits,
    /// The limits on other files.
    pub files: FileLimits,
}

#[derive(Clone)]
struct Endpoint {
    frontends: Frontends,
    limits: Arc<RequestLimits>,
}

impl Frontends {
    /// All routes of OpenAI's API, under `/v1`.
    pub fn openai(&self) -> Router {
        let limits = RequestLimits::default();
        self.openai_models()
            .merge(self.chat_completions(limits.clone()))
            .merge(self.responses(limits))
    }

    /// `/v1/models` alone.
    pub fn openai_models(&self) -> Router {
        let routes = Router::new()
            .route("/v1/models", get(models::list))
            .route("/v1/models/{*id}", get(models::get));
        self.with_cors(routes.with_state(self.clone()))
    }

    /// `/v1/chat/completions` alone.
    pub fn chat_completions(&self, limits: RequestLimits) -> Router {
        let endpoint = Endpoint { frontends: self.clone(), limits: limits.into() };
        self.with_cors(
            Router::new().route("/v1/chat/completions", post(chat::complete)).with_state(endpoint),
        )
    }

    /// `/v1/responses` alone.
    pub fn responses(&self, limits: RequestLimits) -> Router {
        let endpoint = Endpoint { frontends: self.clone(), limits: limits.into() };
        self.with_cors(
            Router::new().route("/v1/responses", post(responses::create)).with_state(endpoint),
        )
    }
}

fn now_in_seconds() -> i64 {
    jiff::Timestamp::now().as_second()
}
