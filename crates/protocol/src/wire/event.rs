use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentEvent, ApprovalResolved, Challenge, ChatEvent, HeartbeatEvent, PairingRequest,
    PairingResolved, PendingApproval, SessionChanged, Shutdown, Tick,
};

macro_rules! events {
    ($($(#[doc = $doc:literal])* $(#[cfg($cfg:meta)])? $name:literal => $variant:ident($payload:ty),)*) => {
        /// Something that the gateway reports unasked.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "event", content = "payload")]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "the largest is the most common")]
        pub enum Event {
            $($(#[doc = $doc])* $(#[cfg($cfg)])? #[serde(rename = $name)] $variant($payload),)*
        }

        impl Event {
            /// The name of every event.
            pub const NAMES: &[&str] = &[$($(#[cfg($cfg)])? $name),*];
        }
    };
}

events! {
    /// The first frame of a connection.
    "connect.challenge" => Challenge(Challenge),
    /// The connection is alive.
    "tick" => Tick(Tick),
    /// A heartbeat has ended, or was skipped.
    "heartbeat" => Heartbeat(HeartbeatEvent),
    /// The gateway is stopping.
    "shutdown" => Shutdown(Shutdown),
    /// Progress of a run, as a chat window shows it.
    "chat" => Chat(ChatEvent),
    /// Progress of a run, step by step.
    "agent" => Agent(AgentEvent),
    /// A session has changed.
    "sessions.changed" => SessionChanged(SessionChanged),
    /// A message has been stored in a session that the connection follows.
    "session.message" => SessionMessage(super::SessionMessage),
    /// A scheduled job has changed, started or finished.
    #[cfg(feature = "cron")]
    "cron" => Cron(super::CronEvent),
    /// A tool call waits for approval.
    "exec.approval.requested" => ApprovalRequested(PendingApproval),
    /// A tool call was allowed or denied.
    "exec.approval.resolved" => ApprovalResolved(ApprovalResolved),
    /// A device waits for approval.
    "device.pair.requested" => PairingRequested(PairingRequest),
    /// A device was approved or rejected.
    "device.pair.resolved" => PairingResolved(PairingResolved),
}
