//! Which of the other nodes listen to what, so that nothing is sent that nobody would hear.
//!
//! Nodes name families of topics. A topic's family is its part before the first colon, so that topics
//! that come and go, such as one for each run, need no announcement of their own.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// How often a node says what it listens to, at least.
pub(super) const ANNOUNCE_EVERY: Duration = Duration::from_secs(5);
/// A node that has been silent for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(15);
/// How long a node that has just connected sends everything, until the others have answered it.
const GREETING: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Announcement {
    node: i64,
    families: BTreeSet<String>,
    /// The sender has just connected, and needs to hear from the others.
    is_greeting: bool,
}

/// Where a message has to go.
pub(super) enum Listeners {
    All,
    Only(Vec<i64>),
}

pub(super) struct Audience {
    node: i64,
    own: BTreeSet<String>,
    others: HashMap<i64, (BTreeSet<String>, Instant)>,
    connected_at: Instant,
    has_greeted: bool,
    /// True if the others need an announcement now.
    pub(super) is_owed: bool,
}

fn family(topic: &str) -> &str {
    topic.split_once(':').map_or(topic, |(family, _)| family)
}

impl Audience {
    pub(super) fn new(node: i64) -> Self {
        Self {
            node,
            own: BTreeSet::new(),
            others: HashMap::new(),
            connected_at: Instant::now(),
            has_greeted: false,
            is_owed: true,
        }
    }

    /// Announcements may have been missed in both directions while there was no connection.
    pub(super) fn connected(&mut self) {
        (self.connected_at, self.has_greeted, self.is_owed) = (Instant::now(), false, true);
    }

    pub(super) fn subscribe(&mut self, topic: &str) {
        self.is_owed |= self.own.insert(family(topic).into());
    }

    /// Forgets the nodes that are gone, and all own families but those of `topics`.
    pub(super) fn renew(&mut self, topics: &[String]) {
        self.others.retain(|_, (_, heard_at)| heard_at.elapsed() < SILENCE);
        self.own = topics.iter().map(|topic| family(topic).into()).collect();
        self.is_owed = true;
    }

    /// The announcement that is owed, if any.
    pub(super) fn announce(&mut self) -> Option<Announcement> {
        std::mem::take(&mut self.is_owed).then(|| Announcement {
            node: self.node,
            families: self.own.clone(),
            is_greeting: !std::mem::replace(&mut self.has_greeted, true),
        })
    }

    pub(super) fn hear(&mut self, Announcement { node, families, is_greeting }: Announcement) {
        self.others.insert(node, (families, Instant::now()));
        self.is_owed |= is_greeting;
    }

    /// `None` if no other node listens to `topic`.
    pub(super) fn of(&self, topic: &str) -> Option<Listeners> {
        if self.connected_at.elapsed() < GREETING {
            return Some(Listeners::All);
        }
        let family = family(topic);
        let nodes = || self.others.iter().filter(|(_, (families, _))| families.contains(family));
        match nodes().count() {
            0 => None,
            count if count == self.others.len() => Some(Listeners::All),
            _ => Some(Listeners::Only(nodes().map(|(node, _)| *node).collect())),
        }
    }
}
