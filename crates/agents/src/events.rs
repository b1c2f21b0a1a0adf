//! What agents report while they work. Events may be lost; whatever matters is in the store.

use cheliped_admission::Run;
use cheliped_delivery::DeliveryState;
use cheliped_sessions::SessionKey;
use cheliped_types::{RunKey, TurnEvent, Usage};

use crate::decision::{Decision, PendingApproval};

/// Is told what happens on this node, for example to show it to clients. `()` ignores everything.
pub trait Observer: Send + Sync + 'static {
    /// Called for each `event`. Must not block.
    fn notify(&self, event: Event<'_>);
}

impl Observer for () {
    fn notify(&self, _: Event<'_>) {}
}

/// Something that has happened on this node.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An attempt at the run has begun.
    RunStarted(&'a Run),
    /// The run's turn has streamed text or called a tool.
    Progress(&'a Run, TurnEvent),
    /// The attempt at this run is over, whether or not the run is.
    Released(&'a RunKey),
    /// The run has ended.
    RunEnded(&'a Run),
    /// The connection with this id has sent input that waits behind this run.
    Watched(&'a RunKey, &'a str),
    /// A model call has used this much.
    Used(Usage),
    /// A session has changed.
    SessionChanged(&'a SessionKey, SessionChange),
    /// A call waits for a person's decision.
    ApprovalRequested(&'a PendingApproval),
    /// A person has decided on a call.
    ApprovalResolved(&'a PendingApproval, Decision),
    /// A delivery has been closed in this state.
    Delivered(DeliveryState),
    /// A heartbeat has ended, or has been skipped.
    Heartbeat(&'a cheliped_heartbeat::HeartbeatEvent),
    /// A scheduled job has changed, started or finished.
    #[cfg(feature = "cron")]
    Job(Box<cheliped_cron::CronEvent>),
}

/// How a session has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "a front end has to translate every one")]
pub enum SessionChange {
    /// The session has been created.
    Create,
    /// A message has been admitted.
    Send,
    /// A run has started.
    RunStarted,
    /// A run has ended.
    RunEnded,
    /// The session's settings have changed.
    Patch,
    /// A new conversation has begun, by `/new`.
    New,
    /// A new conversation has begun, by `/reset`.
    Reset,
    /// The session has been deleted.
    Delete,
}
