use std::ops::Deref;
use std::sync::{Arc, Weak};

use cheliped_admission::Ledger;
use cheliped_delivery::Courier;
use cheliped_protocol::wire::{ChangeReason, Error, Event, SessionChanged};
use cheliped_sessions::SessionKey;
use cheliped_store::{Clock, StoreError};
use cheliped_types::{Attachment, Message, RunKey, UserMessage, text};
use cheliped_worker::{OutputFile, ToolSpec, Worker};
use tokio::sync::{Notify, SetOnce};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agents::Agents;
use crate::approvals::Approvals;
use crate::beats::Beats;
use crate::budget::Meter;
use crate::channels::Channels;
use crate::devices::Devices;
use crate::events::{Hub, Live};
use crate::metrics::Metrics;
use crate::site::Site;
use crate::workers::Workers;
use crate::{GatewayConfig, Store};

/// What running turns need. The ledger holds it as its executor, so it holds the ledger weakly.
pub(crate) struct Shared {
    pub(crate) config: GatewayConfig,
    pub(crate) agents: Agents,
    pub(crate) worker: Worker,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) live: Live,
    pub(crate) meter: Meter,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) approvals: Approvals,
    pub(crate) courier: Courier,
    pub(crate) channels: Channels,
    pub(crate) workers: Option<Workers>,
    pub(crate) beats: Arc<Beats>,
    /// The gateway's own tools, as far as they are offered.
    pub(crate) tools: Vec<ToolSpec>,
    /// The same for a heartbeat's turn.
    pub(crate) beat_tools: Vec<ToolSpec>,
    /// Something has happened that a scheduled job may be waiting for.
    pub(crate) settling: Arc<Notify>,
    pub(crate) task_ended: Arc<Notify>,
    /// Leads to the gateway that takes requests now, also after this one has been replaced.
    pub(crate) process: Weak<Site>,
    /// Set a moment after the ledger has started.
    pub(crate) core: Arc<SetOnce<Weak<Core>>>,
}

/// What requests need. It lives for as long as any handle does.
pub(crate) struct Core {
    pub(crate) shared: Arc<Shared>,
    pub(crate) site: Arc<Site>,
    pub(crate) ledger: Ledger,
    pub(crate) devices: Devices,
    #[cfg(feature = "cron")]
    pub(crate) scheduler: cheliped_cron::Scheduler,
    /// It takes on nothing new: it is shutting down, or has been replaced.
    pub(crate) stopping: CancellationToken,
    /// Its own work is over.
    pub(crate) stopped: CancellationToken,
    /// Those that have an account to hand over.
    pub(crate) owners: TaskTracker,
    /// The drain is over: waits give up and connections close.
    pub(crate) closing: CancellationToken,
    pub(crate) connections: TaskTracker,
}

impl Shared {
    pub(crate) async fn core(&self) -> Result<Arc<Core>, Error> {
        self.core
            .wait()
            .await
            .upgrade()
            .map(|core| core.latest())
            .ok_or_else(|| Error::unavailable("the gateway has stopped"))
    }

    pub(crate) async fn put_file(
        &self,
        run: &RunKey,
        file: &OutputFile,
    ) -> Result<Attachment, StoreError> {
        let key = format!("outbound/{}", uuid::Uuid::new_v4());
        crate::files::put_output(self, run, &key, file.bytes.clone()).await?;
        Ok(Attachment::new(key, &file.mime_type, file.bytes.len() as u64)
            .name(text::preview(&file.name, 255)))
    }

    /// `input` as the hooks leave it for the transcript.
    pub(crate) async fn screened(&self, session: &SessionKey, input: UserMessage) -> UserMessage {
        let mut message = Message::User(input);
        self.worker.hooks().before_write(session, &mut message).await;
        if let Message::User(input) = message { input } else { UserMessage::new("") }
    }

    pub(crate) fn session_changed(&self, key: &SessionKey, reason: ChangeReason) {
        let change = SessionChanged::new(key.wire_name(), key.agent(), reason, self.clock.now());
        self.hub.publish(Event::SessionChanged(change), &[]);
    }
}

impl Core {
    /// Runs `work` until the gateway has stopped.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }
}

impl Deref for Core {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.stopped.cancel();
    }
}
