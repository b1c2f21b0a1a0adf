//! Values as whole rows of their tables.

use cheliped_admission::Run;
use cheliped_delivery::Delivery;
use cheliped_sessions::{SessionKey, SessionQuery, SessionState, TranscriptEntry};
use cheliped_store::{StoreError, Version, Versioned};
use cheliped_types::Timestamp;

use crate::rows::{Tuple, bounded, bytes, indexed, to_json, tuple};

/// Without a state, the row that deletes the session.
pub(crate) fn session(
    key: &SessionKey,
    state: Option<&Versioned<SessionState>>,
) -> Result<Tuple, StoreError> {
    let entry = state.and_then(|state| state.value.entry.as_ref());
    Ok(tuple![
        bytes(key.as_str()),
        state.map(|state| i64::from(state.version)),
        bytes(key.agent()),
        key.is_disposable(),
        entry.map(|entry| entry.updated_at.as_millis()),
        entry.map(|entry| entry.archived_at.is_some()),
        entry.map(|entry| indexed(&entry.session_id)),
        entry.and_then(|entry| entry.label.as_ref()).map(indexed),
        entry.and_then(|entry| entry.spawned_by.as_ref()).map(|parent| bytes(parent.as_str())),
        entry.map(|entry| entry.task.is_some()),
        entry.map(|entry| bytes(SessionQuery::search_text(key, entry))),
        state.map(|state| to_json(&state.value)).transpose()?,
    ])
}

pub(crate) fn entry(key: &SessionKey, entry: &TranscriptEntry) -> Result<Tuple, StoreError> {
    Ok(tuple![bytes(key.as_str()), bounded(entry.seq), to_json(entry)?])
}

pub(crate) fn run(run: &Run) -> Result<Tuple, StoreError> {
    Ok(tuple![
        indexed(run.key().as_str()),
        bytes(run.session.as_str()),
        run.due_at.map(Timestamp::as_millis),
        run.ending().map(|ending| ending.at.as_millis()),
        run.unsettled.then(|| indexed(run.key().source())),
        to_json(run)?,
    ])
}

pub(crate) fn new_deliveries(deliveries: &[Delivery]) -> Result<Vec<Tuple>, StoreError> {
    deliveries.iter().map(|new| delivery(Version::fresh(), new)).collect()
}

/// Without its place, which the database gives it.
pub(crate) fn delivery(version: Version, delivery: &Delivery) -> Result<Tuple, StoreError> {
    Ok(tuple![
        None::<i64>,
        indexed(&delivery.key),
        i64::from(version),
        indexed(to_json(&delivery.route)?),
        bytes(delivery.state.as_str()),
        delivery.state.is_open(),
        delivery.due_at.as_millis(),
        to_json(delivery)?,
    ])
}
