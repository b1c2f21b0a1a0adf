//! Which node of a cluster receives for an account. A platform serves one poller or socket at a time.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_store::{Bus, LeaseTerm, Records, Renewal, Table, Version, hold_lease};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::link::{Link, LinkStatus};

/// How long the store is given to take an account back. After that, the lease has to run out.
pub(super) const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(15);
/// The topic on which a node says that it has let an account go.
const RELEASED: &str = "accounts";

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Claim {
    node: Version,
    /// Changes with each renewal, which is what moves the record's expiry.
    renewal: Version,
    is_connected: bool,
}

/// This node's part in deciding who owns each account.
pub(super) struct Cluster {
    node: Version,
    lease: Duration,
    claims: Table<Claim>,
    bus: Arc<dyn Bus>,
}

impl Cluster {
    pub(super) fn new(records: Arc<dyn Records>, bus: Arc<dyn Bus>, lease: Duration) -> Self {
        let lease = lease.clamp(SHORTEST_LEASE, LONGEST_LEASE);
        let claims = Table::new(records, "account-owners").expiring(lease);
        Self { node: Version::fresh(), lease, claims, bus }
    }

    /// Keeps `link` connected whenever no other node owns its account. Never returns.
    pub(super) async fn compete(&self, link: &Link) {
        let mut released = self.bus.subscribe(RELEASED).chain(stream::pending());
        // The owner's latest renewal, and when it was first seen.
        let mut seen: Option<(Version, Instant)> = None;
        loop {
            // The record outlives a dead owner if the store's clock has gone back.
            let stale = seen.filter(|(_, since)| since.elapsed() > 2 * self.lease);
            match self.claim(link, LinkStatus::Connecting, stale.map(|(renewal, _)| renewal)).await
            {
                Renewal::Extended(term) => {
                    link.set_status(LinkStatus::Connecting);
                    tokio::select! {
                        biased;
                        _ = hold_lease(term, || self.claim(link, link.status(), None)) => {}
                        () = link.keep_connected() => {}
                    }
                    link.set_status(LinkStatus::Connecting);
                }
                Renewal::Lost(Claim { renewal, is_connected, .. }) => {
                    seen = seen
                        .filter(|(last, _)| *last == renewal)
                        .or(Some((renewal, Instant::now())));
                    link.set_status(if is_connected {
                        LinkStatus::Connected
                    } else {
                        LinkStatus::Connecting
                    });
                }
                _ => {}
            }
            let _ = timeout(self.interval(), released.next()).await;
        }
    }

    /// Gives up the account of `link`, if this node owns it, and tells the other nodes.
    pub(super) async fn release(&self, link: &Link) {
        let give_up = |stored: &mut Option<Claim>| _ = stored.take_if(|it| it.node == self.node);
        let _ = timeout(HANDOVER_TIMEOUT, self.claims.update(&link.name, give_up)).await;
        self.bus.publish(RELEASED, Bytes::new());
    }

    /// Takes or renews the claim, and shows `status` to the other nodes. If one of them has the
    /// claim, gives that, unless its renewal is the `stale` one.
    async fn claim(
        &self,
        link: &Link,
        status: LinkStatus,
        stale: Option<Version>,
    ) -> Renewal<Claim> {
        let asked_at = Instant::now();
        let stop_at = asked_at + self.lease - self.interval();
        let term = LeaseTerm::new(asked_at + self.interval(), stop_at);
        let is_connected = status == LinkStatus::Connected;
        let take = |stored: &mut Option<Claim>| match stored {
            Some(other) if other.node != self.node && Some(other.renewal) != stale => {
                Renewal::Lost(*other)
            }
            _ => {
                *stored = Some(Claim { node: self.node, renewal: Version::fresh(), is_connected });
                Renewal::Extended(term)
            }
        };
        self.claims.update(&link.name, take).await.unwrap_or(Renewal::RetryAfter(self.interval()))
    }

    /// The time between two claims, and the margin by which an owner stops before its lease ends.
    fn interval(&self) -> Duration {
        self.lease / 6
    }
}
