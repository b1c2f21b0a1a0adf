//! The routes by which a supervisor or a load balancer asks after the node.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use cheliped_store::{Records, Table, Version};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::Server;

/// Anyone may ask, so the store is written to at most this often.
const GAP: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(5);

/// When the latest write to the store began, and whether it succeeded.
#[derive(Default)]
pub(super) struct Probe(Mutex<Option<(Instant, bool)>>);

impl Probe {
    /// Whether the store takes a write now. Reads go on working on a full disk.
    async fn is_writable(&self, store: Arc<dyn Records>) -> bool {
        let asked_at = Instant::now();
        let mut latest = self.0.lock().await;
        match *latest {
            Some((at, is_writable)) if at > asked_at => return is_writable,
            Some((at, _)) => sleep_until(at + GAP).await,
            None => {}
        }
        let (at, table) = (Instant::now(), Table::new(store, "readiness").expiring(TIMEOUT));
        let write = table.update("probe", |stored| *stored = Some(Version::fresh()));
        latest.insert((at, matches!(timeout(TIMEOUT, write).await, Ok(Ok(()))))).1
    }
}

pub(super) async fn live() -> impl IntoResponse {
    Json(json!({ "ok": true, "status": "live" }))
}

pub(super) async fn ready(State(server): State<Arc<Server>>) -> impl IntoResponse {
    let checks = [
        ("draining", server.gateway.process.agents.services().sessions.ledger.is_draining()),
        ("store", !server.probe.is_writable(server.store.clone()).await),
    ];
    let failing: Vec<_> =
        checks.into_iter().filter_map(|(name, fails)| fails.then_some(name)).collect();
    let status = if failing.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let uptime_ms = server.uptime_ms();
    let body = json!({ "ready": failing.is_empty(), "failing": failing, "uptimeMs": uptime_ms });
    (status, Json(body))
}
