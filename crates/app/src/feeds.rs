//! The text that models are writing now, from the node that executes a run to the streams that follow
//! it on any node. It goes over the bus, and is never stored.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cheliped_agents::Event;
use cheliped_store::Bus;
use cheliped_store::digest::digest;
use cheliped_types::{RunKey, RunSource, TurnEvent};
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A stream names a run here to be sent its text so far, and all that follows.
const FOLLOW: &str = "follow-run";

/// Tells one response from the others of its run. A later one is greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Epoch {
    /// The fencing token of the attempt.
    pub(crate) token: u64,
    pub(crate) response: u64,
}

/// A part of a response's text.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) epoch: Epoch,
    /// The response will be the first that is stored at or after this position.
    pub(crate) position: u64,
    /// How many bytes of the response come before `text`.
    pub(crate) offset: usize,
    pub(crate) text: String,
    /// If false, no more is sent unless a stream asks for it.
    pub(crate) is_followed: bool,
}

/// Passes on the text of the runs that this node executes.
pub struct Feeds {
    bus: Arc<dyn Bus>,
    running: Mutex<HashMap<RunKey, Feed>>,
}

#[derive(Default)]
struct Feed {
    epoch: Epoch,
    position: u64,
    text: String,
    is_followed: bool,
}

fn topic(run: &RunKey) -> String {
    format!("run:{}", digest(&[run.as_str()], 16))
}

impl Feeds {
    /// Feeds over `bus`. Let them [`observe`](Self::observe) the node's events, and run
    /// [`serve`](Self::serve) beside them.
    pub fn new(bus: Arc<dyn Bus>) -> Self {
        Self { bus, running: Mutex::default() }
    }

    /// Takes note of `event`. Never waits.
    pub fn observe(&self, event: &Event<'_>) {
        match event {
            // No handle leads to the runs of the other sources.
            Event::RunStarted(run)
                if matches!(
                    run.key().kind(),
                    Some(RunSource::User | RunSource::Agent | RunSource::Announce)
                ) =>
            {
                let epoch = Epoch { token: run.token, response: 0 };
                self.running.lock().insert(run.key().clone(), Feed { epoch, ..Feed::default() });
            }
            Event::Progress(run, event) => {
                let mut running = self.running.lock();
                let feed = running.get_mut(run.key()).filter(|feed| feed.epoch.token == run.token);
                if let Some(feed) = feed {
                    self.advance(run.key(), feed, event);
                }
            }
            Event::Released(run) => _ = self.running.lock().remove(run),
            _ => {}
        }
    }

    fn advance(&self, run: &RunKey, feed: &mut Feed, event: &TurnEvent) {
        match event {
            TurnEvent::Position(position) => {
                feed.position = *position;
                feed.text.clear();
            }
            TurnEvent::ResponseStarted => {
                feed.epoch.response += 1;
                if !std::mem::take(&mut feed.text).is_empty() && feed.is_followed {
                    self.send(run, feed, 0);
                }
            }
            TurnEvent::Text(text) => {
                let offset = feed.text.len();
                feed.text.push_str(text);
                // A stream may have asked before this attempt began. The first piece has it ask again.
                if feed.is_followed || offset == 0 {
                    self.send(run, feed, offset);
                }
            }
            _ => {}
        }
    }

    fn send(&self, run: &RunKey, feed: &Feed, offset: usize) {
        let Feed { epoch, position, is_followed, .. } = *feed;
        let text = feed.text.get(offset..).unwrap_or_default().into();
        if let Ok(json) = serde_json::to_vec(&Piece { epoch, position, offset, text, is_followed })
        {
            self.bus.publish(&topic(run), json.into());
        }
    }

    /// Answers the streams that ask for a run of this node. The future never completes.
    pub fn serve(self: Arc<Self>) -> impl Future<Output = ()> + Send {
        self.bus.subscribe(FOLLOW).for_each(move |json| {
            if let Ok(run) = serde_json::from_slice(&json)
                && let Some(feed) = self.running.lock().get_mut(&run)
            {
                feed.is_followed = true;
                self.send(&run, feed, 0);
            }
            std::future::ready(())
        })
    }

    /// The pieces of `run` from now on, possibly with gaps.
    pub(crate) fn pieces(&self, run: &RunKey) -> BoxStream<'static, Piece> {
        let read = |json: bytes::Bytes| std::future::ready(serde_json::from_slice(&json).ok());
        self.bus.subscribe(&topic(run)).filter_map(read).boxed()
    }

    /// Asks the node that executes `run` for its text so far, and for all that follows.
    pub(crate) fn follow(&self, run: &RunKey) {
        if let Ok(json) = serde_json::to_vec(run) {
            self.bus.publish(FOLLOW, json.into());
        }
    }
}

impl fmt::Debug for Feeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feeds").field("running", &self.running.lock().len()).finish_non_exhaustive()
    }
}
