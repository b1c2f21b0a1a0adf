//! The sessions whose stored messages a connection is sent as they come.

use std::collections::HashMap;
use std::sync::Arc;

use cheliped_agents::{Error, Sessions, Store};
use cheliped_protocol::wire::{Event, SessionMessage};
use cheliped_sessions::SessionKey;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::mailbox::{Mailbox, OutboundFrame};
use crate::methods::history;

const MAX_FOLLOWED: usize = 64;
const PAGE: u64 = 64;

#[derive(Default)]
pub(super) struct Following(Mutex<HashMap<SessionKey, AbortOnDropHandle<()>>>);

impl Following {
    pub(super) async fn add(
        &self,
        sessions: &Sessions,
        key: SessionKey,
        mailbox: Arc<Mailbox>,
    ) -> Result<(), Error> {
        let mut watch = sessions.ledger.watch(&key);
        // Not the services, which a reload could not let go of.
        let store = sessions.store.clone();
        let mut next = end(&*store, &key).await?;
        let mut followed = self.0.lock();
        if followed.contains_key(&key) {
            return Ok(());
        } else if followed.len() >= MAX_FOLLOWED {
            return Err(Error::invalid(format!("a connection can follow {MAX_FOLLOWED} sessions")));
        }
        let own = key.clone();
        let follow = async move {
            loop {
                watch.changed().await;
                // After a failure, the next change sends what is missing.
                let _ = send_new(&*store, &own, &mut next, &mailbox).await;
            }
        };
        followed.insert(key, AbortOnDropHandle::new(tokio::spawn(follow)));
        Ok(())
    }

    pub(super) fn remove(&self, key: &SessionKey) {
        self.0.lock().remove(key);
    }
}

async fn end(store: &dyn Store, key: &SessionKey) -> Result<u64, Error> {
    Ok(store.session(key).await?.map_or(0, |state| state.value.log.end))
}

async fn send_new(
    store: &dyn Store,
    key: &SessionKey,
    next: &mut u64,
    mailbox: &Mailbox,
) -> Result<(), Error> {
    let end = end(store, key).await?;
    // The positions of an erased session start over.
    if end < *next {
        *next = 0;
    }
    while *next < end {
        let page = *next..end.min(*next + PAGE);
        let _turn = mailbox.room_for_page().await;
        for entry in store.transcript(key, page.clone()).await? {
            if let Some((message, _)) = history::show(&entry, history::MAX_CHARS) {
                let event = SessionMessage::new(
                    key.wire_name(),
                    key.agent(),
                    history::id(&entry),
                    entry.seq + 1,
                    message,
                );
                mailbox.post(OutboundFrame::event(&Event::SessionMessage(event)));
            }
        }
        *next = page.end;
    }
    Ok(())
}
