//! `/v1/models`: the agents, under the names that OpenClaw gives them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::request::Parts;
use cheliped_agents::Roster;
use cheliped_types::text;
use serde_json::{Value, json};

use super::error::ApiError;
use crate::server::{Server, bearer};

pub(super) const DEFAULT: &str = "openclaw";
const DEFAULTS: [&str; 2] = [DEFAULT, "openclaw/default"];
const PREFIXES: [&str; 3] = ["openclaw/", "openclaw:", "agent:"];

/// The agent that `model` names, or `None` for the default one.
pub(super) fn agent(roster: &Roster, model: &str) -> Result<Option<String>, ApiError> {
    let name = model.trim().to_lowercase();
    if DEFAULTS.contains(&name.as_str()) {
        return Ok(None);
    }
    let id = PREFIXES.into_iter().find_map(|prefix| name.strip_prefix(prefix));
    match id.and_then(|id| roster.get(id).ok()) {
        Some(agent) => Ok(Some(agent.id.to_string())),
        None => Err(ApiError::no_model(format!(
            "there is no model {:?}; give openclaw, or openclaw/<agent id> as /v1/models lists them",
            text::preview(model, 80)
        ))),
    }
}

pub(super) async fn list(
    State(server): State<Arc<Server>>,
    request: Parts,
) -> Result<Json<Value>, ApiError> {
    bearer::authorize(&server, &request)?;
    let settings = server.gateway.process.agents.services().settings.clone();
    let agents = settings.roster.iter().map(|agent| format!("openclaw/{}", agent.id));
    let agents = agents.filter(|id| !DEFAULTS.contains(&id.as_str()));
    let data: Vec<_> =
        DEFAULTS.map(describe).into_iter().chain(agents.map(|id| describe(&id))).collect();
    Ok(Json(json!({ "object": "list", "data": data })))
}

pub(super) async fn get(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    request: Parts,
) -> Result<Json<Value>, ApiError> {
    bearer::authorize(&server, &request)?;
    agent(&server.gateway.process.agents.services().settings.roster, &id)?;
    Ok(Json(describe(&id)))
}

fn describe(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "cheliped" })
}
