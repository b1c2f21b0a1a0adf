//! Erasing deliveries down to their keys. One that has not been sent never is.

use std::collections::BTreeSet;

use cheliped_admission::files;
use cheliped_delivery::Delivery;
use cheliped_sessions::SessionKey;
use cheliped_store::{MAX_CONFLICTS, StoreError, Versioned, WriteError};
use cheliped_types::{Route, RunKey};

use super::Scope;
use crate::sessions::Sessions;

const PAGE: usize = 200;

pub(super) async fn erase(sessions: &Sessions, scope: &Scope) -> Result<(), StoreError> {
    erase_where(sessions, |delivery| {
        let mut sessions = delivery.sessions.iter().filter_map(|name| name.parse().ok());
        answered_run(delivery).is_some_and(|run| scope.has_run(&run))
            || sessions.any(|session| scope.covers(&session, delivery.created_at))
    })
    .await
}

/// Erases the deliveries that name no session, as none of format 1 does, if they answer one of the
/// `runs` of `session` or bring its agent's words to one of its `routes`.
pub(super) async fn erase_unattributed(
    sessions: &Sessions,
    session: &SessionKey,
    runs: &BTreeSet<RunKey>,
    routes: &[Route],
) -> Result<(), StoreError> {
    erase_where(sessions, |delivery| {
        let is_agents = delivery.agent.as_deref() == Some(session.agent())
            || delivery.key.starts_with("approval:");
        delivery.sessions.is_empty()
            && (answered_run(delivery).is_some_and(|run| runs.contains(&run))
                || (is_agents && routes.contains(&delivery.route)))
    })
    .await
}

/// The run whose reply `delivery` carries, which its key begins with.
fn answered_run(delivery: &Delivery) -> Option<RunKey> {
    let (run, _) = delivery.key.rsplit_once('#')?;
    let (source, id) = run.split_once(':')?;
    Some(RunKey::new(source, id))
}

async fn erase_where(
    sessions: &Sessions,
    is_erased: impl Fn(&Delivery) -> bool,
) -> Result<(), StoreError> {
    let mut after = None;
    loop {
        let page = sessions.store.scan_deliveries(after.as_deref(), PAGE).await?;
        let is_last = page.len() < PAGE;
        after = page.last().map(|row| row.value.key.clone());
        for row in page {
            if is_erased(&row.value) {
                erase_one(sessions, row).await?;
            }
        }
        if is_last {
            return Ok(());
        }
    }
}

async fn erase_one(sessions: &Sessions, mut row: Versioned<Delivery>) -> Result<(), StoreError> {
    for _ in 0..MAX_CONFLICTS {
        let erased = row.value.erased(sessions.now());
        if erased == row.value {
            return Ok(());
        }
        let files: Vec<_> = files::in_reply(&row.value.payload).collect();
        if !files.is_empty() {
            sessions.store.delete_blobs(&files).await?;
        }
        match sessions.store.update_delivery(row.version, Versioned::fresh(erased)).await {
            Ok(()) => return Ok(()),
            Err(WriteError::Store(error)) => return Err(error),
            Err(_) => {}
        }
        let Some(current) = sessions.store.delivery(&row.value.key).await? else { return Ok(()) };
        row = current;
    }
    Err(StoreError::Contended)
}
