use std::ops::Deref;
use std::sync::Arc;

use cheliped_admission::Ledger;
use cheliped_protocol::wire::{ChangeReason, Event, SessionChanged};
use cheliped_sessions::SessionKey;
use cheliped_store::Clock;
use cheliped_worker::Worker;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agents::Agents;
use crate::budget::Meter;
use crate::devices::Devices;
use crate::events::{Hub, Live};
use crate::{GatewayConfig, Store};

/// What running turns need. The ledger holds it as its executor, so it cannot hold the ledger.
pub(crate) struct Shared {
    pub(crate) config: GatewayConfig,
    pub(crate) agents: Agents,
    pub(crate) worker: Worker,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) live: Live,
    pub(crate) meter: Meter,
}

/// What requests need. It lives for as long as any handle does.
pub(crate) struct Core {
    pub(crate) shared: Arc<Shared>,
    pub(crate) ledger: Ledger,
    pub(crate) devices: Devices,
    /// The drain is over: waits give up and connections close.
    pub(crate) closing: CancellationToken,
    pub(crate) connections: TaskTracker,
}

impl Shared {
    pub(crate) fn session_changed(&self, key: &SessionKey, reason: ChangeReason) {
        let change = SessionChanged::new(key.wire_name(), key.agent(), reason, self.clock.now());
        self.hub.publish(Event::SessionChanged(change), &[]);
    }
}

impl Deref for Core {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.closing.cancel();
        self.hub.close();
    }
}
