//! The heartbeat's methods and its event.

use schemars::JsonSchema;

use crate::{CronWakeMode, Timestamp, is_default};

params_record! {
    /// Parameters of `wake`.
    pub struct WakeParams {
        /// When the agent should see the text.
        mode: CronWakeMode,
        /// What the agent should know.
        text: String,
    } optional {
        /// The session. The default is that of the agent's heartbeat.
        session_key: Option<String>,
        /// The agent.
        agent_id: Option<String>,
        /// With a key, a repeat within a day leaves no second notice.
        idempotency_key: Option<String>,
    }

    /// Parameters of `last-heartbeat`.
    #[derive(Default)]
    pub struct LastHeartbeatParams {}

    /// Parameters of `heartbeats.list`.
    #[derive(Default)]
    pub struct HeartbeatsListParams {}

    /// Parameters of `set-heartbeats`.
    pub struct SetHeartbeatsParams {
        /// Whether any agent beats.
        enabled: bool,
    }
}

schema_record! {
    /// The result of `set-heartbeats`.
    pub struct HeartbeatsSet {
        /// Always true.
        ok: bool = true,
        /// Whether any agent beats.
        enabled: bool = false,
    }

    /// The result of `heartbeats.list`.
    pub struct HeartbeatsList {
        /// False if `set-heartbeats` has switched all of them off.
        enabled: bool,
        /// The agents that can beat.
        agents: Vec<HeartbeatRow>,
    }

    /// One agent's heartbeat.
    pub struct HeartbeatRow {
        /// The agent.
        agent_id: String,
    } optional {
        /// The interval. Without one, the agent beats only when it is woken.
        every_ms: Option<u64>,
        /// When the interval next makes a beat due.
        next_at: Option<Timestamp>,
        /// What became of the last beat.
        last: Option<HeartbeatEvent>,
    }

    /// What became of a heartbeat.
    pub struct HeartbeatEvent {
        /// When the heartbeat ended.
        ts: Timestamp,
        /// How the heartbeat ended.
        status: HeartbeatOutcome,
    } optional {
        /// Why the heartbeat was skipped or failed; if all is well, why it ran.
        reason: Option<String>,
        /// The start of what it said.
        preview: Option<String>,
        /// How long the heartbeat took.
        duration_ms: Option<u64>,
        /// Whether the heartbeat's alert has files.
        has_media: Option<bool>,
        /// The channel for its alerts.
        channel: Option<String>,
        /// The chat that the heartbeat's alert was for.
        to: Option<String>,
        /// The account for its alerts.
        account_id: Option<String>,
        /// Whether nobody was notified.
        silent: Option<bool>,
        /// What a client's status light should show.
        indicator_type: Option<Indicator>,
    }
}

words! {
    /// How a heartbeat ended.
    #[derive(JsonSchema)]
    pub enum HeartbeatOutcome {
        /// The heartbeat's alert has reached the chat.
        Sent = "sent",
        /// The heartbeat had nothing to say.
        OkEmpty = "ok-empty",
        /// The heartbeat said that all is well.
        OkToken = "ok-token",
        /// The heartbeat did not run, or its alert was withheld.
        Skipped = "skipped",
        /// The heartbeat's turn, a tool or the send failed.
        Failed = "failed",
    }

    /// What a client's status light should show.
    #[derive(JsonSchema)]
    pub enum Indicator {
        /// All is well.
        Ok = "ok",
        /// Something needs attention.
        Alert = "alert",
        /// The check failed.
        Error = "error",
    }
}
