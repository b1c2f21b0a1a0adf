//! What `cron.update` may change.

use std::collections::BTreeMap;

use cheliped_types::{Patch, Timestamp, deserialize_patch, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CronAlertMode, CronAlertSetting, CronCustom, CronDeliveryMode, CronDestination, CronSchedule,
    CronSessionTarget, CronThreadId, CronWakeMode,
};

params_record! {
    /// Changes to a job. What it does not name stays, and `null` clears.
    #[derive(Default)]
    pub struct CronPatch {} optional {
        /// The job's name.
        name: Option<String>,
        /// A name for lists.
        #[serde(deserialize_with = "deserialize_patch")]
        display_name: Patch<String>,
        /// What the job is for.
        #[serde(deserialize_with = "deserialize_patch")]
        description: Patch<String>,
        /// Whether the job's schedule is in force. Enabling it forgets its failures.
        enabled: Option<bool>,
        /// The job's agent.
        #[serde(deserialize_with = "deserialize_patch")]
        agent_id: Patch<String>,
        /// The conversation that the job belongs to.
        #[serde(deserialize_with = "deserialize_patch")]
        session_key: Patch<String>,
        /// Whether a job that runs once is removed after it has succeeded.
        delete_after_run: Option<bool>,
        /// Replaces its schedule.
        schedule: Option<CronSchedule>,
        /// The session in which the job runs.
        session_target: Option<CronSessionTarget>,
        /// When a system event is put before the agent.
        wake_mode: Option<CronWakeMode>,
        /// Changes its payload, or replaces one of another kind.
        payload: Option<CronPayloadPatch>,
        /// Where the job's result goes.
        delivery: Option<CronDeliveryPatch>,
        /// Who is told when it fails.
        #[serde(deserialize_with = "deserialize_patch")]
        failure_alert: Patch<CronAlertSetting<CronFailureAlertPatch>>,
        /// How late a slot may start.
        #[serde(deserialize_with = "deserialize_patch")]
        max_lateness_ms: Patch<u64>,
        /// Changes to its state.
        state: Option<CronStatePatch>,
    }

    /// The parts of a job's state that a client may set.
    #[derive(Default)]
    pub struct CronStatePatch {} optional {
        /// Moves its next run.
        next_run_at_ms: Option<Timestamp>,
        /// How many runs in a row count as failed.
        consecutive_errors: Option<u32>,
    }

    /// Changes to a system event.
    #[derive(Default)]
    pub struct CronSystemEventPatch {} optional {
        /// The text.
        text: Option<String>,
        /// The only tools that the turn may use.
        #[serde(deserialize_with = "deserialize_patch")]
        tools_allow: Patch<Vec<String>>,
    }

    /// Changes to a turn of the agent.
    #[derive(Default)]
    pub struct CronAgentTurnPatch {} optional {
        /// The turn's prompt.
        message: Option<String>,
        /// The turn's model.
        #[serde(deserialize_with = "deserialize_patch")]
        model: Patch<String>,
        /// The models to fall back on.
        #[serde(deserialize_with = "deserialize_patch")]
        fallbacks: Patch<Vec<String>>,
        /// The thinking level.
        #[serde(deserialize_with = "deserialize_patch")]
        thinking: Patch<String>,
        /// How long the turn may take.
        #[serde(deserialize_with = "deserialize_patch")]
        timeout_seconds: Patch<f64>,
        /// Whether the workspace's files are left out of the prompt.
        #[serde(deserialize_with = "deserialize_patch")]
        light_context: Patch<bool>,
        /// The only tools that the turn may use.
        #[serde(deserialize_with = "deserialize_patch")]
        tools_allow: Patch<Vec<String>>,
    }

    /// Changes to a command.
    #[derive(Default)]
    pub struct CronCommandPatch {} optional {
        /// The program and its arguments.
        argv: Option<Vec<String>>,
        /// The folder in which the command runs.
        #[serde(deserialize_with = "deserialize_patch")]
        cwd: Patch<String>,
        /// Replaces the variables that are added to its environment.
        env: Option<BTreeMap<String, String>>,
        /// The command's standard input.
        #[serde(deserialize_with = "deserialize_patch")]
        input: Patch<String>,
        /// How long the command may take.
        #[serde(deserialize_with = "deserialize_patch")]
        timeout_seconds: Patch<f64>,
        /// How long the command may go without output.
        #[serde(deserialize_with = "deserialize_patch")]
        no_output_timeout_seconds: Patch<f64>,
        /// How much of the command's output is kept.
        #[serde(deserialize_with = "deserialize_patch")]
        output_max_bytes: Patch<usize>,
        /// Kept for OpenClaw's clients.
        #[serde(deserialize_with = "deserialize_patch")]
        tools_allow: Patch<Vec<String>>,
    }

    /// Changes to where a job's result goes.
    #[derive(Default)]
    pub struct CronDeliveryPatch {} optional {
        /// How the result is sent. A change between chat and webhook clears the recipient.
        mode: Option<CronDeliveryMode>,
        /// The channel.
        #[serde(deserialize_with = "deserialize_patch")]
        channel: Patch<String>,
        /// The recipient, or the webhook's URL.
        #[serde(deserialize_with = "deserialize_patch")]
        to: Patch<String>,
        /// The thread or topic.
        #[serde(deserialize_with = "deserialize_patch")]
        thread_id: Patch<CronThreadId>,
        /// Which of our accounts on the channel.
        #[serde(deserialize_with = "deserialize_patch")]
        account_id: Patch<String>,
        /// Whether the run counts as a success though its result did not arrive.
        #[serde(deserialize_with = "deserialize_patch")]
        best_effort: Patch<bool>,
        /// Where failure alerts go instead.
        #[serde(deserialize_with = "deserialize_patch")]
        failure_destination: Patch<CronDestinationPatch>,
        /// A webhook that gets the result besides the chat.
        #[serde(deserialize_with = "deserialize_patch")]
        completion_destination: Patch<CronDestination>,
    }

    /// Changes to a destination.
    #[derive(Default)]
    pub struct CronDestinationPatch {} optional {
        /// Whether the destination is a chat or a webhook.
        #[serde(deserialize_with = "deserialize_patch")]
        mode: Patch<CronAlertMode>,
        /// The channel.
        #[serde(deserialize_with = "deserialize_patch")]
        channel: Patch<String>,
        /// The recipient, or the webhook's URL.
        #[serde(deserialize_with = "deserialize_patch")]
        to: Patch<String>,
        /// Which of our accounts on the channel.
        #[serde(deserialize_with = "deserialize_patch")]
        account_id: Patch<String>,
    }

    /// Changes to a job's alert settings.
    #[derive(Default)]
    pub struct CronFailureAlertPatch {} optional {
        /// After how many failures in a row.
        #[serde(deserialize_with = "deserialize_patch")]
        after: Patch<u32>,
        /// The least time between two alerts.
        #[serde(deserialize_with = "deserialize_patch")]
        cooldown_ms: Patch<u64>,
        /// Whether skipped runs are reported too.
        #[serde(deserialize_with = "deserialize_patch")]
        include_skipped: Patch<bool>,
        /// Whether to a chat or a webhook.
        #[serde(deserialize_with = "deserialize_patch")]
        mode: Patch<CronAlertMode>,
        /// The channel.
        #[serde(deserialize_with = "deserialize_patch")]
        channel: Patch<String>,
        /// The recipient, or the webhook's URL.
        #[serde(deserialize_with = "deserialize_patch")]
        to: Patch<String>,
        /// Which of our accounts on the channel.
        #[serde(deserialize_with = "deserialize_patch")]
        account_id: Patch<String>,
    }
}

/// Changes to what a job does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum CronPayloadPatch {
    /// The payload is to be a system event.
    SystemEvent(CronSystemEventPatch),
    /// The payload is to be a turn of the agent.
    AgentTurn(CronAgentTurnPatch),
    /// The payload is to be a command.
    Command(CronCommandPatch),
    /// Replaces the payload with a value of the application's. Never read from JSON.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Custom(CronCustom),
}
