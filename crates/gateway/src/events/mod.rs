//! Events on their way to whoever listens.

#[cfg(feature = "server")]
pub(crate) mod frame;
mod live;
mod publisher;
mod relay;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use cheliped_protocol::wire::Event;
use cheliped_store::Bus;
use futures::Stream;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;

pub(crate) use self::publisher::Publisher;
use self::relay::{Listening, Relay, Relayed};

/// An event on its way to one subscriber after another.
#[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only connections have watchers"))]
pub(crate) struct Offer<'a> {
    pub(crate) event: &'a Arc<Event>,
    /// The connections that a tool event is meant for.
    pub(crate) watchers: &'a [String],
    /// Made by the first connection that wants the event.
    #[cfg(feature = "server")]
    pub(crate) frame: std::cell::OnceCell<Arc<frame::Frame>>,
}

/// A listener to the events of a [`Hub`].
pub(crate) trait Subscriber: Send + Sync {
    /// Takes the event without waiting, and says whether it wants more.
    fn offer(&self, offer: &Offer<'_>) -> bool;

    /// Called when a device has lost its access.
    fn revoked(&self, _device: &str) {}
}

/// Fans events out to this node's subscribers, and to the other nodes of a cluster.
pub(crate) struct Hub {
    relay: Option<Relay>,
    subscribers: Mutex<Vec<Arc<dyn Subscriber>>>,
}

impl Hub {
    /// A hub that relays over the bus of its `cluster`, if it is in one.
    pub(crate) fn new(cluster: Option<Arc<dyn Bus>>) -> Self {
        Self { relay: cluster.map(Relay::new), subscribers: Mutex::default() }
    }

    /// Has the other nodes' events come here, for as long as the result is kept.
    pub(crate) fn listen(self: &Arc<Self>) -> Option<Arc<Listening>> {
        self.relay.as_ref().map(|relay| relay.listen(Arc::downgrade(self)))
    }

    /// Evicts the devices that other nodes revoke from now on.
    pub(crate) fn hear_revocations(self: &Arc<Self>) -> impl Future<Output = Option<()>> + use<> {
        let relay = self.relay.as_ref();
        OptionFuture::from(relay.map(|relay| relay.revocations(Arc::downgrade(self))))
    }

    pub(crate) fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        self.subscribers.lock().push(subscriber);
    }

    #[cfg(feature = "server")]
    pub(crate) fn unsubscribe<S: Subscriber>(&self, subscriber: &Arc<S>) {
        self.subscribers
            .lock()
            .retain(|other| !std::ptr::addr_eq(Arc::as_ptr(other), Arc::as_ptr(subscriber)));
    }

    pub(crate) fn publish(&self, event: Event, watchers: &[String]) {
        let event = Arc::new(event);
        self.offer(&event, watchers);
        if let Some(relay) = &self.relay {
            relay.send(&Relayed::Event(event, watchers.into()));
        }
    }

    fn offer(&self, event: &Arc<Event>, watchers: &[String]) {
        let offer = Offer {
            event,
            watchers,
            #[cfg(feature = "server")]
            frame: std::cell::OnceCell::new(),
        };
        self.subscribers.lock().retain(|subscriber| subscriber.offer(&offer));
    }

    /// How many listen on this node.
    pub(crate) fn listeners(&self) -> usize {
        self.subscribers.lock().len()
    }

    pub(crate) fn revoke(&self, device: &str) {
        self.evict(device);
        if let Some(relay) = &self.relay {
            relay.send(&Relayed::Revoked(device.into()));
        }
    }

    fn evict(&self, device: &str) {
        self.subscribers.lock().iter().for_each(|subscriber| subscriber.revoked(device));
    }

    pub(crate) fn close(&self) {
        self.subscribers.lock().clear();
    }
}

/// A stream of a gateway's events, without gaps.
///
/// The stream ends when the gateway stops, or when it has fallen 4096 events behind. Runs are not
/// held up for it, and their outcomes can always be read afterwards.
#[derive(Debug)]
pub struct Events {
    receiver: mpsc::Receiver<Arc<Event>>,
    _listening: Option<Arc<Listening>>,
}

impl Events {
    pub(crate) fn subscribe(hub: &Arc<Hub>) -> Self {
        let (sender, receiver) = mpsc::channel(4096);
        hub.subscribe(Arc::new(sender));
        Self { receiver, _listening: hub.listen() }
    }

    /// Waits for the next event, and returns `None` once the stream has ended. Cancel-safe.
    pub async fn recv(&mut self) -> Option<Arc<Event>> {
        self.receiver.recv().await
    }
}

impl Stream for Events {
    type Item = Arc<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.receiver.poll_recv(context)
    }
}

impl Subscriber for mpsc::Sender<Arc<Event>> {
    fn offer(&self, offer: &Offer<'_>) -> bool {
        self.try_send(offer.event.clone()).is_ok()
    }
}
