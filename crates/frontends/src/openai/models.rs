//! `/v1/models`: the agents, under the names that OpenClaw gives them.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use cheliped_types::text;
use serde_json::{Value, json};

use super::error::ApiError;
use crate::visit::Visit;
use crate::{Frontends, Refusal};

pub(super) const DEFAULT: &str = "openclaw";
const DEFAULTS: [&str; 2] = [DEFAULT, "openclaw/default"];
const PREFIXES: [&str; 3] = ["openclaw/", "openclaw:", "agent:"];

/// Has `visit` be for the agent that `model` names, unless a header has named one.
pub(super) async fn choose(visit: &mut Visit, model: &str) -> Result<(), Refusal> {
    let name = model.trim().to_lowercase();
    if DEFAULTS.contains(&name.as_str()) {
        return Ok(());
    }
    let id = PREFIXES.into_iter().find_map(|prefix| name.strip_prefix(prefix));
    let Some(agent) = visit.agents().await?.into_iter().find(|agent| Some(agent.as_str()) == id)
    else {
        let model = text::preview(model, 80);
        let mut refusal = Refusal::invalid(
            "model",
            format!("there is no {model:?}; give one that /v1/models lists"),
        );
        refusal.status = StatusCode::NOT_FOUND;
        return Err(refusal.code("model_not_found"));
    };
    visit.agent.get_or_insert(agent);
    Ok(())
}

pub(super) async fn list(
    State(frontends): State<Frontends>,
    head: Parts,
) -> Result<Json<Value>, ApiError> {
    let agents = frontends.admit(&head).await?.agents().await?;
    let agents = agents
        .iter()
        .map(|id| format!("openclaw/{id}"))
        .filter(|id| !DEFAULTS.contains(&id.as_str()));
    let data: Vec<_> =
        DEFAULTS.map(describe).into_iter().chain(agents.map(|id| describe(&id))).collect();
    Ok(Json(json!({ "object": "list", "data": data })))
}

pub(super) async fn get(
    State(frontends): State<Frontends>,
    Path(id): Path<String>,
    head: Parts,
) -> Result<Json<Value>, ApiError> {
    choose(&mut frontends.admit(&head).await?, &id).await?;
    Ok(Json(describe(&id)))
}

fn describe(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "cheliped" })
}
