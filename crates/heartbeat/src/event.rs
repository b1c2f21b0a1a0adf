//! The report of a beat, which is stored and announced.

use cheliped_types::{Timestamp, is_default, record, words};

record! {
    /// The report of a beat that has ended, or of a wake that was skipped.
    pub struct HeartbeatEvent {
        /// When the beat ended.
        ts: Timestamp,
        /// How the beat ended.
        status: HeartbeatOutcome,
    } optional {
        /// The word of a [`SkipReason`](crate::SkipReason) or a
        /// [`FailureReason`](crate::FailureReason), or of the [`Cause`](crate::Cause) if all is well.
        reason: Option<String>,
        /// The start of the agent's answer.
        preview: Option<String>,
        /// How long the beat took, in milliseconds.
        duration_ms: Option<u64>,
        /// True if the alert has files. Unset without an alert.
        has_media: Option<bool>,
        /// The channel of the beat's route.
        channel: Option<String>,
        /// The chat that the alert was for, as `channel:id`.
        to: Option<String>,
        /// The account of the beat's route.
        account_id: Option<String>,
        /// True if nobody was notified.
        silent: Option<bool>,
        /// What a client's status light should show. Unset leaves the light as it is.
        indicator_type: Option<Indicator>,
    }
}

words! {
    /// How a beat ended.
    pub enum HeartbeatOutcome {
        /// An alert has reached the chat.
        Sent = "sent",
        /// The agent had nothing to say.
        OkEmpty = "ok-empty",
        /// The agent said that all is well.
        OkToken = "ok-token",
        /// The beat did not run, or its alert was withheld.
        Skipped = "skipped",
        /// The run, a tool or the delivery failed.
        Failed = "failed",
    }

    /// What a client's status light should show.
    pub enum Indicator {
        /// All is well.
        Ok = "ok",
        /// Something needs attention.
        Alert = "alert",
        /// The check failed.
        Error = "error",
    }
}
