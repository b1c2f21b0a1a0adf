//! Events between the nodes of a cluster, so that a client may be on any of them.

use std::borrow::Cow;
use std::sync::Arc;

use cheliped_protocol::wire::Event;
use cheliped_store::{Bus, Version};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::Hub;

const TOPIC: &str = "events";

pub(super) struct Relay {
    node: Version,
    bus: Arc<dyn Bus>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Relayed<'a> {
    Event(Arc<Event>, Cow<'a, [String]>),
    Revoked(Cow<'a, str>),
}

impl Relay {
    pub(super) fn new(bus: Arc<dyn Bus>) -> Self {
        Self { node: Version::fresh(), bus }
    }

    /// Each message starts with its sender, which then need not read the rest.
    fn mark(&self) -> Vec<u8> {
        format!("{:016x}", i64::from(self.node)).into_bytes()
    }

    pub(super) fn send(&self, relayed: &Relayed<'_>) {
        let mut message = self.mark();
        if serde_json::to_writer(&mut message, relayed).is_ok() {
            self.bus.publish(TOPIC, message.into());
        }
    }
}

/// Offers to this node's subscribers what the other nodes publish from now on.
pub(crate) fn receive(hub: Arc<Hub>) -> impl Future<Output = ()> + Send + use<> {
    let link = hub.relay.as_ref().map(|relay| (relay.mark(), relay.bus.subscribe(TOPIC)));
    async move {
        let Some((own, mut messages)) = link else { return };
        while let Some(message) = messages.next().await {
            let foreign = message
                .split_at_checked(own.len())
                .filter(|(mark, _)| *mark != own && hub.has_subscribers());
            match foreign.and_then(|(_, json)| serde_json::from_slice(json).ok()) {
                Some(Relayed::Event(event, watchers)) => hub.offer(&event, &watchers),
                Some(Relayed::Revoked(device)) => hub.evict(&device),
                None => {}
            }
        }
    }
}
