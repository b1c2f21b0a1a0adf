//! `outbox.list`.

use cheliped_agents::input::given;
use cheliped_agents::{Error, Sessions};
use cheliped_delivery::Delivery;
use cheliped_delivery::DeliveryState::{Failed, Pending, Sending, Unknown};
use cheliped_protocol::wire::{OutboxListParams, OutboxRow};
use cheliped_types::text;

/// Answers `outbox.list`.
pub async fn list_outbox(
    sessions: &Sessions,
    params: OutboxListParams,
) -> Result<Vec<OutboxRow>, Error> {
    let states = match given(&params.state) {
        Some(word) => {
            vec![word.parse().map_err(|error| Error::invalid(format!("state: {error}")))?]
        }
        None => vec![Failed, Unknown, Sending, Pending],
    };
    let end = params.offset.saturating_add(params.limit.unwrap_or(100).min(1000));
    let mut rows = Vec::new();
    for state in states {
        let found = sessions.store.list_deliveries(state, end).await?;
        rows.extend(found.into_iter().skip(params.offset).map(|found| row(found.value)));
    }
    Ok(rows)
}

pub(crate) fn row(delivery: Delivery) -> OutboxRow {
    let sent = delivery.receipts().count();
    let Delivery { key, state, route, payload, created_at, due_at, parts, error, .. } = delivery;
    let preview = text::preview(&payload.text, 200);
    OutboxRow::new(key, state.as_str(), route, preview, created_at, parts.len(), sent)
        .error(error)
        .closed_at((!state.is_open()).then_some(due_at))
}
