//! Telling a sender, once for each burst, that their messages found no room.

use std::time::Duration;

use cheliped_agents::Sessions;
use cheliped_sessions::SessionKey;
use cheliped_store::{StoreError, Table};
use cheliped_types::{RunKey, Timestamp};
use serde::{Deserialize, Serialize};

/// A longer pause between two messages ends a burst.
const GAP: Duration = Duration::from_secs(10);

/// Messages of one sender that were refused one after another.
#[derive(Serialize, Deserialize)]
struct Burst {
    first: RunKey,
    /// The session's newest open run. If that changes, a message has been taken in between.
    behind: Option<RunKey>,
    last_at: Timestamp,
}

/// The first message of the burst that the refused message `key` of `sender` belongs to.
pub(super) async fn first_of_burst(
    sessions: &Sessions,
    sender: &str,
    session: &SessionKey,
    key: &RunKey,
) -> Result<RunKey, StoreError> {
    let behind = sessions.store.snapshot(session).await?.runs.last().map(|run| run.key().clone());
    let last_at = sessions.now();
    let join = |stored: &mut Option<Burst>| {
        let going_on = stored.take().filter(|burst| burst.behind == behind);
        let first = going_on.map_or_else(|| key.clone(), |burst| burst.first);
        *stored = Some(Burst { first: first.clone(), behind: behind.clone(), last_at });
        first
    };
    Table::new(sessions.store.clone(), "refused-bursts").expiring(GAP).update(sender, join).await
}
