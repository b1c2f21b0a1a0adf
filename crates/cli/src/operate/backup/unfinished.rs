//! The work that was open when a backup was made. The gateway has probably done it since, and
//! doing it again would repeat tool calls and replies.

use anyhow::Context;
use cheliped::admission::{AbortReason, Commit, RunQuery, RunState, RunStore};
use cheliped::delivery::DeliveryState;
use cheliped::protocol::Timestamp;
use cheliped::sessions::SessionDraft;
use cheliped::store::{Clock, SystemClock, Versioned};
use serde::Serialize;

/// How much has been held back.
#[derive(Default, Serialize)]
pub(super) struct Held {
    pub(super) runs: usize,
    pub(super) deliveries: usize,
}

/// Tells the open runs to stop, and lists the open deliveries as unknown. No gateway has `store`.
pub(super) async fn hold(store: &impl RunStore) -> anyhow::Result<Held> {
    let mut held = Held::default();
    for mut run in store.list_runs(RunQuery::open(usize::MAX)).await? {
        run.stopping.get_or_insert(AbortReason::Rpc);
        if let RunState::Parked { until, .. } = &mut run.state {
            *until = Timestamp::default();
            run.due_at = Some(*until);
        }
        let session = store.session(&run.session).await?.context("a run has no session")?;
        let draft = SessionDraft::new(run.session.clone(), Some(session.clone()), run.accepted_at);
        let mut commit = Commit::new(draft.into_write());
        commit.session.next = Some(Versioned::fresh(session.value));
        commit.changed_runs.push(run);
        store.commit(commit).await?;
        held.runs += 1;
    }
    for state in [DeliveryState::Pending, DeliveryState::Sending] {
        for row in store.list_deliveries(state, usize::MAX).await? {
            let mut delivery = row.value;
            delivery.state = DeliveryState::Unknown;
            delivery.error = Some("it may have been sent since the backup was made".into());
            // An unknown delivery is kept for a week from this time.
            delivery.due_at = SystemClock.now();
            store.update_delivery(row.version, Versioned::fresh(delivery)).await?;
            held.deliveries += 1;
        }
    }
    Ok(held)
}
