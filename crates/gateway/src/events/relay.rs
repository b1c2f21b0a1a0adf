//! Events between the nodes of a cluster, so that a client may be on any of them.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use cheliped_protocol::wire::Event;
use cheliped_store::{Bus, Version};
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::Hub;

const EVENTS: &str = "events";
/// Every node listens to this topic from its start, so that a connection that is just opening hears too.
const REVOCATIONS: &str = "revocations";

pub(super) struct Relay {
    node: Version,
    bus: Arc<dyn Bus>,
    runtime: Handle,
    listening: Mutex<Weak<Listening>>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Relayed<'a> {
    Event(Arc<Event>, Cow<'a, [String]>),
    Revoked(Cow<'a, str>),
}

impl Relay {
    pub(super) fn new(bus: Arc<dyn Bus>) -> Self {
        Self {
            node: Version::fresh(),
            bus,
            runtime: Handle::current(),
            listening: Mutex::default(),
        }
    }

    /// Offers to the subscribers of `hub` what the other nodes publish from now on.
    pub(super) fn listen(&self, hub: Weak<Hub>) -> Arc<Listening> {
        let mut current = self.listening.lock();
        current.upgrade().unwrap_or_else(|| {
            let task = self.runtime.spawn(receive(hub, self.mark(), self.bus.subscribe(EVENTS)));
            let listening = Arc::new(Listening { _receiving: AbortOnDropHandle::new(task) });
            *current = Arc::downgrade(&listening);
            listening
        })
    }

    pub(super) fn revocations(&self, hub: Weak<Hub>) -> impl Future<Output = ()> + Send + use<> {
        receive(hub, self.mark(), self.bus.subscribe(REVOCATIONS))
    }

    /// Each message starts with its sender, which then need not read the rest.
    fn mark(&self) -> Vec<u8> {
        format!("{:016x}", i64::from(self.node)).into_bytes()
    }

    pub(super) fn send(&self, relayed: &Relayed<'_>) {
        let mut message = self.mark();
        if serde_json::to_writer(&mut message, relayed).is_ok() {
            let topic = if matches!(relayed, Relayed::Revoked(_)) { REVOCATIONS } else { EVENTS };
            self.bus.publish(topic, message.into());
        }
    }
}

/// Keeps a node receiving the other nodes' events. They send none to a node that has no listener.
#[derive(Debug)]
pub(crate) struct Listening {
    _receiving: AbortOnDropHandle<()>,
}

async fn receive(hub: Weak<Hub>, own: Vec<u8>, mut messages: BoxStream<'static, Bytes>) {
    while let Some((message, hub)) = messages.next().await.zip(hub.upgrade()) {
        let foreign = message.split_at_checked(own.len()).filter(|(mark, _)| *mark != own);
        match foreign.and_then(|(_, json)| serde_json::from_slice(json).ok()) {
            Some(Relayed::Event(event, watchers)) => hub.offer(&event, &watchers),
            Some(Relayed::Revoked(device)) => hub.evict(&device),
            None => {}
        }
    }
}
