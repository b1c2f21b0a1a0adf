//! What unanswered requests may hold, on one connection and on all of them together.

use std::sync::Arc;

use cheliped_protocol::wire::{
    ApprovalResolveParams, ChatAbortParams, Error, ErrorDetails, HealthParams, Method,
    RunsAbortParams,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::socket::MAX_FRAME_BYTES;

/// About what a request's future takes. Each counts this besides its frame.
const REQUEST_BYTES: usize = 8 << 10;
const CONNECTION_BYTES: usize = 2 * MAX_FRAME_BYTES;
const SERVER_BYTES: usize = 4 * MAX_FRAME_BYTES;
/// Each connection has this much more for [`URGENT`] requests, whatever the others hold.
const RESERVE_BYTES: usize = 16 * REQUEST_BYTES;
/// They are how an overload is noticed and ended.
const URGENT: [&str; 4] =
    [HealthParams::NAME, ApprovalResolveParams::NAME, ChatAbortParams::NAME, RunsAbortParams::NAME];
/// A page may take megabytes while it is put together, so further ones wait their turn.
const PAGES_AT_ONCE: usize = 8;

pub(super) struct ServerRoom {
    bytes: Arc<Semaphore>,
    pages: Arc<Semaphore>,
}

pub(super) struct Room {
    server: Arc<Semaphore>,
    own: Arc<Semaphore>,
    reserve: Arc<Semaphore>,
    pub(super) pages: Arc<Semaphore>,
}

/// The room of one request, until it is dropped.
pub(super) struct Held {
    _own: OwnedSemaphorePermit,
    _of_server: Option<OwnedSemaphorePermit>,
}

impl ServerRoom {
    pub(super) fn new() -> Self {
        Self {
            bytes: Semaphore::new(SERVER_BYTES).into(),
            pages: Semaphore::new(PAGES_AT_ONCE).into(),
        }
    }

    pub(super) fn for_connection(&self) -> Room {
        Room {
            server: self.bytes.clone(),
            own: Semaphore::new(CONNECTION_BYTES).into(),
            reserve: Semaphore::new(RESERVE_BYTES).into(),
            pages: self.pages.clone(),
        }
    }
}

impl Room {
    pub(super) fn take(&self, method: &str, frame_bytes: usize) -> Result<Held, Error> {
        let bytes = u32::try_from(frame_bytes + REQUEST_BYTES).unwrap_or(u32::MAX);
        let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(bytes).ok();
        let usual = || Some(Held { _own: take(&self.own)?, _of_server: Some(take(&self.server)?) });
        let reserved = || Some(Held { _own: take(&self.reserve)?, _of_server: None });
        usual().or_else(|| URGENT.contains(&method).then(reserved)?).ok_or_else(|| {
            Error::try_again("too many requests are unanswered")
                .with(ErrorDetails::new().reason("overloaded".to_owned()))
        })
    }
}
