//! Why a beat was skipped or failed.

use std::fmt;

use cheliped_types::words;

words! {
    /// Why a beat has no chat to send an alert to.
    pub enum NoRoute {
        /// The configured target leads to no chat.
        NotFound = "no-route",
        /// The configured account does not exist.
        UnknownAccount = "unknown-account",
        /// The target is a direct chat, and the direct policy blocks those.
        DmBlocked = "dm-blocked",
        /// The target is `none`. That is a choice, so ticks still run.
        TargetNone = "target-none",
    }

    /// Why a beat failed.
    pub enum FailureReason {
        /// The last call of a tool that changes things failed.
        Tool = "agent-tool-failure",
        /// The run failed before it had a result.
        Run = "agent-runner-failure",
        /// The alert could not be delivered.
        Delivery = "delivery-failed",
    }
}

/// Why a wake did not start a beat, or why a beat's alert was not sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SkipReason {
    /// All heartbeats are switched off.
    Disabled,
    /// The time is outside the agent's active hours.
    QuietHours,
    /// A tick has no events, and the checklist has no items.
    EmptyChecklist,
    /// A turn has already taken the wake's event.
    NoPendingEvent,
    /// The session has a run.
    Busy,
    /// An alert has nowhere to go.
    NoRoute(NoRoute),
    /// The runner gave the beat neither a route nor a reason for having none.
    NoTarget,
    /// The chat does not want alerts.
    AlertsDisabled,
    /// The turn started a background task, which reports by itself.
    BackgroundWork,
    /// The same alert went to the same chat within the last 24 hours.
    Duplicate,
    /// The channel cannot send now. The beat is tried again after a minute, up to five times in a row.
    ChannelNotReady,
    /// The alert is still in the outbox, which keeps trying.
    Queued,
    /// The delivery layer withheld the alert.
    Suppressed,
}

impl SkipReason {
    /// The word that stands for this reason in an event.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Disabled => "disabled",
            Self::QuietHours => "quiet-hours",
            Self::EmptyChecklist => "empty-heartbeat-file",
            Self::NoPendingEvent => "no-pending-event",
            Self::Busy => "requests-in-flight",
            Self::NoRoute(reason) => reason.as_str(),
            Self::NoTarget => "no-target",
            Self::AlertsDisabled => "alerts-disabled",
            Self::BackgroundWork => "background-work",
            Self::Duplicate => "duplicate",
            Self::ChannelNotReady => "channel-not-ready",
            Self::Queued => "queued",
            Self::Suppressed => "suppressed",
        }
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
