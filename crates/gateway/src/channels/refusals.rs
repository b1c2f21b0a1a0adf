//! Telling a sender, once for each burst, that their messages found no room.

use std::time::Duration;

use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::{RunKey, Timestamp};
use serde::{Deserialize, Serialize};

use crate::core::Shared;

/// A longer pause between two messages ends a burst.
pub(super) const GAP: Duration = Duration::from_secs(10);

/// Messages of one sender that were refused one after another.
#[derive(Serialize, Deserialize)]
pub(super) struct Burst {
    first: RunKey,
    /// The session's newest open run. If that changes, a message has been taken in between.
    behind: Option<RunKey>,
    last_at: Timestamp,
}

/// The first message of the burst that the refused message `key` of `sender` belongs to.
pub(super) async fn first_of_burst(
    shared: &Shared,
    sender: &str,
    session: &SessionKey,
    key: &RunKey,
) -> Result<RunKey, StoreError> {
    let behind = shared.store.snapshot(session).await?.runs.last().map(|run| run.key().clone());
    let last_at = shared.clock.now();
    let join = |stored: &mut Option<Burst>| {
        let going_on = stored.take().filter(|burst| burst.behind == behind);
        let first = going_on.map_or_else(|| key.clone(), |burst| burst.first);
        *stored = Some(Burst { first: first.clone(), behind: behind.clone(), last_at });
        first
    };
    shared.channels.refusals.update(sender, join).await
}
