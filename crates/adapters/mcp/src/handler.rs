//! What a server may say or ask of its own accord.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientResult, ErrorCode, Implementation, ProtocolVersion,
    ServerNotification, ServerRequest,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleClient, Service};
use tokio::sync::Notify;
use tokio::time::Instant;

/// The SDK queues replies without limit for a server that asks and does not read.
const MAX_REQUESTS: u32 = 600;
const WINDOW: Duration = Duration::from_secs(60);

/// Reasons to look after a connection. A burst of one kind counts once.
#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) tools_changed: Notify,
    pub(crate) request_failed: Notify,
    pub(crate) flooded: Notify,
}

pub(crate) struct Handler {
    signals: Arc<Signals>,
    /// How many requests the server has made in the current window, and when that began.
    requests: Mutex<(u32, Instant)>,
}

impl Handler {
    pub(crate) fn new(signals: Arc<Signals>) -> Self {
        Self { signals, requests: Mutex::new((0, Instant::now())) }
    }

    fn count_request(&self) {
        let (count, since) = &mut *self.requests.lock();
        if since.elapsed() > WINDOW {
            *count = 0;
            *since = Instant::now();
        }
        *count += 1;
        if *count > MAX_REQUESTS {
            self.signals.flooded.notify_one();
        }
    }
}

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        self.count_request();
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "not offered", None)),
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        if let ServerNotification::ToolListChangedNotification(_) = notification {
            self.signals.tools_changed.notify_one();
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new("cheliped", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), client)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
