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
/// The methods by which an overload is noticed and ended.
const URGENT: [&str; 4] =
    [HealthParams::NAME, ApprovalResolveParams::NAME, ChatAbortParams::NAME, RunsAbortParams::NAME];
/// A page may take megabytes while it is put together, so further ones wait their turn.
const PAGES_AT_ONCE: usize = 8;

/// The limits that all connections share.
pub(super) struct ServerLimits {
    bytes: Arc<Semaphore>,
    pages: Arc<Semaphore>,
}

/// One connection's own limits, and its handles on the shared ones.
pub(super) struct ConnectionLimits {
    server: Arc<Semaphore>,
    own: Arc<Semaphore>,
    reserve: Arc<Semaphore>,
    pub(super) pages: Arc<Semaphore>,
}

/// The memory that one request may hold, until this is dropped.
pub(super) struct RequestPermit {
    _own: OwnedSemaphorePermit,
    _of_server: Option<OwnedSemaphorePermit>,
}

impl ServerLimits {
    pub(super) fn new() -> Self {
        Self {
            bytes: Semaphore::new(SERVER_BYTES).into(),
            pages: Semaphore::new(PAGES_AT_ONCE).into(),
        }
    }

    pub(super) fn for_connection(&self) -> ConnectionLimits {
        ConnectionLimits {
            server: self.bytes.clone(),
            own: Semaphore::new(CONNECTION_BYTES).into(),
            reserve: Semaphore::new(RESERVE_BYTES).into(),
            pages: self.pages.clone(),
        }
    }
}

impl ConnectionLimits {
    pub(super) fn acquire(&self, method: &str, frame_bytes: usize) -> Result<RequestPermit, Error> {
        let bytes = u32::try_from(frame_bytes + REQUEST_BYTES).unwrap_or(u32::MAX);
        let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(bytes).ok();
        let usual = || {
            Some(RequestPermit { _own: take(&self.own)?, _of_server: Some(take(&self.server)?) })
        };
        let reserved = || Some(RequestPermit { _own: take(&self.reserve)?, _of_server: None });
        usual().or_else(|| URGENT.contains(&method).then(reserved)?).ok_or_else(|| {
            Error::try_again("too many requests are unanswered")
                .with(ErrorDetails::new().reason("overloaded"))
        })
    }
}
