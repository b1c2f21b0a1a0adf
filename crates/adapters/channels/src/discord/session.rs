//! Our place in Discord's stream of events, which outlives a connection and a process.

use std::collections::BTreeSet;
use std::time::Duration;

use cheliped_delivery::{InboundError, Inbox, InboxError};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

/// Heartbeats wait for the store, so it must not take long.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What the cursor holds. One that cannot be read is as good as none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Session {
    /// The user that it belongs to.
    pub(super) bot: String,
    pub(super) id: String,
    pub(super) url: String,
    /// Every event up to this one has been dealt with.
    pub(super) seq: u64,
}

pub(super) struct Progress {
    pub(super) session: Option<Session>,
    stored: Option<Session>,
    latest: u64,
    /// The events that are on their way into the inbox.
    open: BTreeSet<u64>,
}

impl Progress {
    pub(super) async fn load(inbox: &dyn Inbox, bot: &str) -> Result<Self, InboundError> {
        let session = (inbox.cursor().await?)
            .and_then(|cursor| serde_json::from_str::<Session>(&cursor).ok())
            .filter(|session| session.bot == bot);
        Ok(Self { stored: session.clone(), session, latest: 0, open: BTreeSet::new() })
    }

    pub(super) fn begin(&mut self, seq: u64) {
        self.latest = self.latest.max(seq);
        self.open.insert(seq);
    }

    pub(super) fn finish(&mut self, seq: u64) {
        self.open.remove(&seq);
        if let Some(session) = &mut self.session {
            session.seq = self.open.first().map_or(self.latest, |first| first.saturating_sub(1));
        }
    }

    /// Writes the cursor, if it has moved.
    pub(super) async fn store(&mut self, inbox: &dyn Inbox) -> Result<(), InboxError> {
        if self.session != self.stored {
            let cursor = json!(self.session).to_string();
            timeout(TIMEOUT, inbox.set_cursor(&cursor)).await.map_err(InboxError::new)??;
            self.stored.clone_from(&self.session);
        }
        Ok(())
    }
}
