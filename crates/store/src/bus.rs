use std::collections::HashMap;
use std::fmt::Debug;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};

/// Messages between the nodes that share a store. It carries only what may be lost: whoever
/// waits for something subscribes, reads the store, and then polls it as well.
pub trait Bus: Debug + Send + Sync + 'static {
    /// Offers `payload` to the topic's subscribers, on this node too. Never waits.
    fn publish(&self, topic: &str, payload: Bytes);

    /// The messages of `topic` from now on, in order, possibly with gaps.
    fn subscribe(&self, topic: &str) -> BoxStream<'static, Bytes>;
}

/// A [`Bus`] within one process. A subscriber that falls 1024 messages behind loses the oldest.
#[derive(Debug, Default)]
pub struct MemoryBus {
    topics: Mutex<HashMap<String, broadcast::Sender<Bytes>>>,
}

impl MemoryBus {
    /// The topics that have a subscriber.
    pub fn topics(&self) -> Vec<String> {
        let topics = self.topics.lock();
        let heard = topics.iter().filter(|(_, subscribers)| subscribers.receiver_count() > 0);
        heard.map(|(topic, _)| topic.clone()).collect()
    }
}

impl Bus for MemoryBus {
    fn publish(&self, topic: &str, payload: Bytes) {
        let mut topics = self.topics.lock();
        if topics.get(topic).is_some_and(|subscribers| subscribers.send(payload).is_err()) {
            topics.remove(topic);
        }
    }

    fn subscribe(&self, topic: &str) -> BoxStream<'static, Bytes> {
        let mut topics = self.topics.lock();
        // Topics come and go, and only a message would otherwise find one deserted.
        if topics.len() == topics.capacity() {
            topics.retain(|_, subscribers| subscribers.receiver_count() > 0);
        }
        let sender = topics.entry(topic.into()).or_insert_with(|| broadcast::Sender::new(1024));
        stream::unfold(sender.subscribe(), |mut receiver| async {
            loop {
                match receiver.recv().await {
                    Ok(payload) => return Some((payload, receiver)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        })
        .boxed()
    }
}
