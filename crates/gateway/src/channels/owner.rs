//! Which node of a cluster receives for an account. A platform serves one poller or socket at a time.

use std::sync::{Arc, Weak};
use std::time::Duration;

use cheliped_delivery::Account;
use cheliped_store::{Bus, Records, Table, Version};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::keep_connected;
use crate::core::Core;

const LONGEST_LEASE: Duration = Duration::from_secs(15);
/// Hears when a node has let an account go.
const RELEASED: &str = "accounts";

#[derive(Serialize, Deserialize)]
struct Claim {
    node: Version,
    /// Changes with each renewal, which is what moves the record's expiry.
    renewal: Version,
    is_connected: bool,
}

pub(crate) struct Ownership {
    core: Weak<Core>,
    account: Arc<Account>,
    node: Version,
    lease: Duration,
    claims: Table<Claim>,
    bus: Arc<dyn Bus>,
    stopping: CancellationToken,
}

impl Ownership {
    pub(crate) fn new(core: &Arc<Core>, account: Arc<Account>) -> Self {
        let (lease, records) =
            (core.config.ledger.lease.min(LONGEST_LEASE), core.store.clone() as Arc<dyn Records>);
        let claims = Table::new(records, "account-owners").expiring(lease);
        Self {
            core: Arc::downgrade(core),
            account,
            node: Version::fresh(),
            lease,
            claims,
            bus: core.site.bus.clone(),
            stopping: core.stopping.clone(),
        }
    }

    /// Receives whenever no other node does, and hands over when the gateway stops.
    pub(crate) async fn run(self) {
        let mut released = self.bus.subscribe(RELEASED);
        let compete = async {
            loop {
                if let Some(until) = self.claim().await {
                    tokio::select! {
                        biased;
                        () = self.hold(until) => {}
                        () = keep_connected(self.core.clone(), self.account.clone()) => {}
                    }
                }
                let _ = timeout(self.lease / 6, released.next()).await;
            }
        };
        self.stopping.run_until_cancelled(compete).await;
        let _ = self
            .claims
            .update(&self.account.name(), |claim| {
                claim.take_if(|claim| claim.node == self.node).map(drop)
            })
            .await;
        self.bus.publish(RELEASED, Default::default());
    }

    /// Takes or renews the claim, and says until when it can be relied on.
    async fn claim(&self) -> Option<Instant> {
        let (asked_at, name) = (Instant::now(), self.account.name());
        let is_connected = self.core.upgrade()?.channels.links.lock().get(&name) == Some(&Ok(()));
        let take = |stored: &mut Option<Claim>| match stored {
            Some(other) if other.node != self.node => Some(other.is_connected),
            _ => stored
                .replace(Claim { node: self.node, renewal: Version::fresh(), is_connected })
                .and(None),
        };
        let Some(is_connected) = self.claims.update(&name, take).await.ok()? else {
            return Some(asked_at + self.lease * 5 / 6);
        };
        let core = self.core.upgrade()?;
        let mut links = core.channels.links.lock();
        let _ = if is_connected { links.insert(name, Ok(())) } else { links.remove(&name) };
        None
    }

    async fn hold(&self, mut until: Instant) {
        let renew = async || loop {
            sleep(self.lease / 6).await;
            if let Some(until) = self.claim().await {
                return until;
            }
        };
        while let Ok(renewed) = timeout_at(until, renew()).await {
            until = renewed;
        }
    }
}
