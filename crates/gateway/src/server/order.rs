//! Keeps the requests that one connection makes of a session in the order in which they came.
//!
//! A request may read the store or decode files before it reaches its session, and would then be
//! overtaken by a quicker one.

use std::collections::HashMap;

use cheliped_sessions::SessionKey;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// For each session, the token that fires when its latest request has been served.
#[derive(Default)]
pub(super) struct Order(Mutex<HashMap<SessionKey, CancellationToken>>);

/// Later requests for the session wait until this is dropped.
pub(super) struct Ticket<'a> {
    order: &'a Order,
    session: SessionKey,
    done: CancellationToken,
}

impl Order {
    /// Waits for the earlier requests of `session`. The request takes its place in line when the
    /// future is first polled. An async mutex would not, since it may yield before it joins its
    /// queue.
    pub(super) async fn enter(&self, session: SessionKey) -> Ticket<'_> {
        let done = CancellationToken::new();
        let previous = self.0.lock().insert(session.clone(), done.clone());
        let ticket = Ticket { order: self, session, done };
        if let Some(previous) = previous {
            previous.cancelled().await;
        }
        ticket
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.done.cancel();
        let mut latest = self.order.0.lock();
        if latest.get(&self.session).is_some_and(CancellationToken::is_cancelled) {
            latest.remove(&self.session);
        }
    }
}
