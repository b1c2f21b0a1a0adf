//! What a gateway keeps for its whole life, and the one part of it that a reload swaps.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::MemoryStore;
use cheliped_agents::{Agents, Services, Setup, StartError, Store};
use cheliped_app::{Buffers, Feeds, Node, admit_submissions};
use cheliped_chats::ChatInbox;
use cheliped_delivery::Receiver;
use cheliped_store::{Bus, Clock, MemoryBus, SystemClock};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Gateway;
use crate::devices::Devices;
use crate::events::{Hub, Publisher};
use crate::methods::{Api, DeviceMethods, Methods};

/// The ports that a gateway starts on. A reload keeps them.
#[derive(Default)]
pub(super) struct Ports {
    pub(super) store: Option<Arc<dyn Store>>,
    pub(super) bus: Option<Arc<dyn Bus>>,
    pub(super) clock: Option<Arc<dyn Clock>>,
}

/// The state that all handles on a gateway share. It lives for as long as any handle does.
pub(crate) struct Process {
    pub(crate) agents: Agents,
    pub(crate) receiver: Receiver,
    pub(crate) devices: Arc<DeviceMethods>,
    pub(crate) hub: Arc<Hub>,
    pub(super) publisher: Arc<Publisher>,
    api: RwLock<Arc<Api<Gateway>>>,
    /// Keeps two reloads from mixing their parts.
    reloading: tokio::sync::Mutex<()>,
    /// Cancelled when the drain is over, so that waits give up and connections close.
    pub(crate) closing: CancellationToken,
    pub(crate) connections: TaskTracker,
    pub(super) buffers: Buffers,
}

impl Process {
    pub(super) async fn start(
        ports: Ports,
        setup: Setup,
        methods: Methods<Gateway>,
    ) -> Result<Arc<Self>, StartError> {
        let clock = ports.clock.unwrap_or_else(|| Arc::new(SystemClock));
        let store = ports.store.unwrap_or_else(|| Arc::new(MemoryStore::new(clock.clone())));
        let bus = ports.bus.clone().unwrap_or_else(|| Arc::new(MemoryBus::default()));
        let hub = Arc::new(Hub::new(ports.bus.clone()));
        let feeds = Arc::new(Feeds::new(bus.clone()));
        let publisher = Arc::new(Publisher::new(hub.clone(), feeds.clone(), clock.clone()));
        let lease = setup.config.ledger.lease;
        let agents =
            Agents::start(setup, store.clone(), bus.clone(), clock.clone(), publisher.clone())
                .await?;

        let closing = CancellationToken::new();
        tokio::spawn(closing.clone().run_until_cancelled_owned(hub.hear_revocations()));
        tokio::spawn(closing.clone().run_until_cancelled_owned(feeds.serve()));
        let receiver = Receiver::builder(store.clone());
        let receiver = match ports.bus {
            Some(bus) => receiver.cluster(bus, lease).start(),
            None => receiver.start(),
        };
        let devices = Arc::new(DeviceMethods {
            devices: Devices::new(store.clone()),
            hub: hub.clone(),
            clock,
            present: Default::default(),
        });
        let api = serve(&agents.services(), methods, &receiver, &devices);
        let process = Arc::new(Self {
            api: RwLock::new(api),
            reloading: Default::default(),
            connections: TaskTracker::new(),
            buffers: Buffers::default(),
            agents,
            receiver,
            devices,
            hub,
            publisher,
            closing: closing.clone(),
        });
        let node = Arc::downgrade(&process);
        tokio::spawn(closing.run_until_cancelled_owned(admit_submissions(node, store, bus)));
        Ok(process)
    }

    pub(crate) fn api(&self) -> Arc<Api<Gateway>> {
        self.api.read().clone()
    }

    pub(super) async fn reload(
        &self,
        setup: Setup,
        methods: Methods<Gateway>,
    ) -> Result<(), StartError> {
        let _one_at_a_time = self.reloading.lock().await;
        let services = self.agents.reload(setup).await?;
        let api = serve(&services, methods, &self.receiver, &self.devices);
        *self.api.write() = api;
        Ok(())
    }

    pub(super) async fn shutdown(&self, grace: Duration) {
        tokio::join!(biased; self.agents.shutdown(grace), self.receiver.shutdown());
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
        self.hub.close();
    }
}

impl Node for Process {
    fn services(&self) -> Arc<Services> {
        self.agents.services()
    }

    fn feeds(&self) -> &Feeds {
        &self.publisher.feeds
    }

    fn closing(&self) -> &CancellationToken {
        &self.closing
    }
}

/// Has the chats' messages go to `services`, and returns the methods that use them.
fn serve(
    services: &Services,
    methods: Methods<Gateway>,
    receiver: &Receiver,
    devices: &Arc<DeviceMethods>,
) -> Arc<Api<Gateway>> {
    receiver.configure(services.settings.accounts.clone(), Arc::new(ChatInbox::new(services)));
    Arc::new(Api::new(methods, services, receiver, devices))
}

impl Drop for Process {
    fn drop(&mut self) {
        self.closing.cancel();
        self.hub.close();
    }
}
