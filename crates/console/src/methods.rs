//! What the page asks of the gateway, apart from a chat.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cheliped_gateway::{Gateway, Spender, Spending};
use cheliped_protocol::wire::{self, Method};
use cheliped_types::Resolution;
use serde::Deserialize;

use crate::problem::Problem;

const MAX_TENANTS: usize = 100;

/// Calls one of the wire protocol's methods that the page needs.
pub(crate) async fn call(
    State(gateway): State<Gateway>,
    Path(method): Path<String>,
    body: Bytes,
) -> Result<Response, Problem> {
    macro_rules! one_of {
        ($($params:ident),* $(,)?) => {
            match method.as_str() {
                $(wire::$params::NAME => Box::pin(answer::<wire::$params>(&gateway, &body)).await,)*
                _ => Err(Problem(StatusCode::NOT_FOUND, "The console has no such method.".into())),
            }
        };
    }
    one_of!(
        AgentsListParams,
        AgentFileGetParams,
        AgentFileSetParams,
        SessionsListParams,
        SessionsUsageParams,
        SpendingParams,
        RunsListParams,
        RunsGetParams,
        RunsAbortParams,
        CallsListParams,
        ApprovalListParams,
        ApprovalResolveParams,
        PairingListParams,
        PairingApproveParams,
        PairingDismissParams,
        DevicePairListParams,
        DevicePairApproveParams,
        DevicePairRejectParams,
        CronListParams,
        CronGetParams,
        CronRunsParams,
        CronAddParams,
        CronUpdateParams,
        CronRemoveParams,
        CronRunParams,
        HeartbeatsListParams,
        SetHeartbeatsParams,
        WakeParams,
        OutboxListParams,
        OutboxRetryParams,
        ChannelsStatusParams,
    )
}

async fn answer<M: Method>(gateway: &Gateway, body: &[u8]) -> Result<Response, Problem> {
    let params: M = serde_json::from_slice(body).map_err(Problem::invalid)?;
    Ok(Json(gateway.call(params).await?).into_response())
}

#[derive(Deserialize)]
pub(crate) struct CallResult {
    key: String,
    #[serde(flatten)]
    resolution: Resolution,
}

/// Gives a deferred call its result.
pub(crate) async fn resolve(
    State(gateway): State<Gateway>,
    Json(result): Json<CallResult>,
) -> Result<Json<()>, Problem> {
    Ok(Json(gateway.resolve(&result.key, result.resolution).await?))
}

/// What each of these tenants has spent.
pub(crate) async fn spending(
    State(gateway): State<Gateway>,
    Json(tenants): Json<Vec<String>>,
) -> Result<Json<Vec<Spending>>, Problem> {
    if tenants.len() > MAX_TENANTS {
        return Err(Problem::invalid(format!("Ask for at most {MAX_TENANTS} tenants.")));
    }
    let mut all = Vec::new();
    for tenant in tenants {
        all.push(gateway.spending(&Spender::Tenant(tenant)).await?);
    }
    Ok(Json(all))
}
