//! The JSON in which jobs, their history and their notes are stored. Released versions have written
//! this format, so it changes only by gaining optional fields and variants.

use std::collections::BTreeMap;

use bytes::Bytes;
use cheliped_store::StoreError;
use cheliped_types::{Timestamp, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::{Claim, Format, HistoryEntry, JobEntry};
use super::mirror::{Mirror, stored_as_is, stored_enums, stored_structs};
use crate::{
    Authority, CronAction, CronAgentTurn, CronAlertMode, CronAlertSetting, CronAt,
    CronAutoDisabled, CronCommand, CronCompletion, CronCustom, CronDelivery, CronDeliveryMode,
    CronDeliveryStatus, CronDestination, CronDiagnostic, CronDiagnostics, CronDisableReason,
    CronErrorReason, CronEvery, CronExpression, CronFailureAlert, CronJob, CronJobState, CronOwner,
    CronPayload, CronRun, CronRunLogEntry, CronRunStatus, CronSchedule, CronScratch,
    CronScratchState, CronSessionTarget, CronSystemEvent, CronThreadId, CronUsage, CronWakeMode,
    Slot,
};

pub(crate) fn decode_history_entry(json: &[u8]) -> Result<HistoryEntry, StoreError> {
    Ok(serde_json::from_slice::<StoredHistoryEntry>(json)?.load())
}

pub(crate) fn encode_notes(notes: CronScratchState) -> Result<Bytes, StoreError> {
    Ok(serde_json::to_vec(&StoredScratchState::store(notes))?.into())
}

pub(crate) fn decode_notes(json: &[u8]) -> Result<CronScratchState, StoreError> {
    Ok(serde_json::from_slice::<StoredScratchState>(json)?.load())
}

stored_as_is!(bool, u32, u64, usize, i64, f64, String, BTreeMap<String, String>, Value);
stored_as_is!(Timestamp, Format, Authority, CronWakeMode);

stored_structs! {
    struct StoredEntry for JobEntry {
        format: Format,
        job: StoredJob,
        authority: Authority,
        revision: u64,
        runs: u64,
        claim: Option<StoredClaim>,
        last_slot: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "is_default")]
        setbacks: u32,
        incident: Option<String>,
        removed: bool,
    }

    struct StoredClaim for Claim {
        run_id: String,
        due_at: Timestamp,
        advances: bool,
        slot: Option<Box<StoredSlot>>,
        offers: u32,
        until: Timestamp,
    }

    struct StoredHistoryEntry for HistoryEntry {
        number: u64,
        agent_id: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        home: Option<String>,
        entry: StoredRunLogEntry,
    }

    struct StoredJob for CronJob {
        id: String,
        name: String,
        enabled: bool,
        created_at_ms: Timestamp,
        updated_at_ms: Timestamp,
        schedule: StoredSchedule,
        session_target: StoredSessionTarget,
        wake_mode: CronWakeMode,
        payload: StoredPayload,
        state: StoredJobState,
    } optional {
        display_name: Option<String>,
        description: Option<String>,
        agent_id: Option<String>,
        session_key: Option<String>,
        owner: Option<StoredOwner>,
        delete_after_run: Option<bool>,
        delivery: Option<StoredDelivery>,
        failure_alert: Option<StoredAlertSetting>,
        max_lateness_ms: Option<u64>,
        config_revision: Option<String>,
        next_run_at_ms: Option<Timestamp>,
        last_run_at_ms: Option<Timestamp>,
        last_run_status: Option<StoredRunStatus>,
    }

    struct StoredJobState for CronJobState {} optional {
        next_run_at_ms: Option<Timestamp>,
        running_at_ms: Option<Timestamp>,
        last_run_at_ms: Option<Timestamp>,
        last_run_status: Option<StoredRunStatus>,
        last_status: Option<StoredRunStatus>,
        last_error: Option<String>,
        last_error_reason: Option<StoredErrorReason>,
        last_duration_ms: Option<u64>,
        last_delivered: Option<bool>,
        last_delivery_status: Option<StoredDeliveryStatus>,
        last_delivery_error: Option<String>,
        consecutive_errors: Option<u32>,
        consecutive_skipped: Option<u32>,
        last_failure_alert_at_ms: Option<Timestamp>,
        auto_disabled: Option<StoredAutoDisabled>,
    }

    struct StoredAutoDisabled for CronAutoDisabled {
        reason: StoredDisableReason,
        at_ms: Timestamp,
        consecutive_errors: u32,
    }

    #[serde(deny_unknown_fields)]
    struct StoredOwner for CronOwner {} optional {
        agent_id: Option<String>,
        session_key: Option<String>,
        account_id: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredAt for CronAt {
        at: String,
    }

    #[serde(deny_unknown_fields)]
    struct StoredEvery for CronEvery {
        every_ms: u64,
    } optional {
        anchor_ms: Option<Timestamp>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredExpression for CronExpression {
        expr: String,
    } optional {
        tz: Option<String>,
        stagger_ms: Option<u64>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredSystemEvent for CronSystemEvent {
        text: String,
    } optional {
        tools_allow: Option<Vec<String>>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredAgentTurn for CronAgentTurn {
        message: String,
    } optional {
        model: Option<String>,
        fallbacks: Option<Vec<String>>,
        thinking: Option<String>,
        timeout_seconds: Option<f64>,
        light_context: Option<bool>,
        tools_allow: Option<Vec<String>>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredCommand for CronCommand {
        argv: Vec<String>,
    } optional {
        cwd: Option<String>,
        env: BTreeMap<String, String>,
        input: Option<String>,
        timeout_seconds: Option<f64>,
        no_output_timeout_seconds: Option<f64>,
        output_max_bytes: Option<usize>,
        tools_allow: Option<Vec<String>>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredCustom for CronCustom {
        data: Value,
    } optional {
        timeout_seconds: Option<f64>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredDelivery for CronDelivery {
        mode: StoredDeliveryMode,
    } optional {
        channel: Option<String>,
        to: Option<String>,
        thread_id: Option<StoredThreadId>,
        account_id: Option<String>,
        best_effort: Option<bool>,
        failure_destination: Option<StoredDestination>,
        completion_destination: Option<StoredDestination>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredDestination for CronDestination {} optional {
        mode: Option<StoredAlertMode>,
        channel: Option<String>,
        to: Option<String>,
        account_id: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct StoredFailureAlert for CronFailureAlert {} optional {
        after: Option<u32>,
        cooldown_ms: Option<u64>,
        include_skipped: Option<bool>,
        mode: Option<StoredAlertMode>,
        channel: Option<String>,
        to: Option<String>,
        account_id: Option<String>,
    }

    struct StoredSlot for Slot {
        job: StoredJob,
        authority: Authority,
        run_id: String,
        due_at: Timestamp,
        started_at: Timestamp,
    }

    struct StoredRunLogEntry for CronRunLogEntry {
        ts: Timestamp,
        job_id: String,
        action: StoredAction,
        #[serde(flatten)]
        run: StoredRun,
    } optional {
        job_name: Option<String>,
    }

    struct StoredRun for CronRun {} optional {
        run_id: Option<String>,
        run_at_ms: Option<Timestamp>,
        duration_ms: Option<u64>,
        status: Option<StoredRunStatus>,
        completion_status: Option<StoredCompletion>,
        error: Option<String>,
        error_reason: Option<StoredErrorReason>,
        summary: Option<String>,
        diagnostics: Option<StoredDiagnostics>,
        delivered: Option<bool>,
        delivery_status: Option<StoredDeliveryStatus>,
        delivery_error: Option<String>,
        delivery_suppression_reason: Option<String>,
        session_id: Option<String>,
        session_key: Option<String>,
        provider: Option<String>,
        model: Option<String>,
        usage: Option<StoredUsage>,
        next_run_at_ms: Option<Timestamp>,
    }

    struct StoredDiagnostics for CronDiagnostics {
        entries: Vec<StoredDiagnostic>,
    }

    struct StoredDiagnostic for CronDiagnostic {
        ts: Timestamp,
        source: String,
        severity: String,
        message: String,
    }

    struct StoredScratchState for CronScratchState {
        scratch: Option<StoredScratch>,
        current_revision: u64,
        max_bytes: usize,
    }

    struct StoredScratch for CronScratch {
        content: String,
        revision: u64,
        updated_at_ms: Timestamp,
    }

    struct StoredUsage for CronUsage {
        #[serde(rename = "input_tokens")]
        input: u64,
        #[serde(rename = "output_tokens")]
        output: u64,
        #[serde(rename = "total_tokens")]
        total: u64,
        #[serde(rename = "cache_read_tokens", default, skip_serializing_if = "is_default")]
        cache_read: u64,
        #[serde(rename = "cache_write_tokens", default, skip_serializing_if = "is_default")]
        cache_write: u64,
    }
}

stored_enums! {
    #[serde(tag = "kind", rename_all = "camelCase")]
    enum StoredSchedule for CronSchedule {
        At(at: StoredAt),
        Every(every: StoredEvery),
        Cron(expression: StoredExpression),
    }

    #[serde(tag = "kind", rename_all = "camelCase")]
    enum StoredPayload for CronPayload {
        SystemEvent(event: StoredSystemEvent),
        AgentTurn(turn: StoredAgentTurn),
        Command(command: StoredCommand),
        Custom(custom: StoredCustom),
    }

    #[serde(untagged)]
    enum StoredAlertSetting for CronAlertSetting {
        Switch(is_on: bool),
        Custom(alert: StoredFailureAlert),
    }

    #[serde(untagged)]
    enum StoredThreadId for CronThreadId {
        Number(id: i64),
        Text(id: String),
    }

    #[serde(try_from = "String", into = "String")]
    enum StoredSessionTarget for CronSessionTarget {
        Main,
        Isolated,
        Current,
        Session(key: String),
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredDisableReason for CronDisableReason {
        ConsecutiveFailures,
        ScheduleErrors,
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredDeliveryMode for CronDeliveryMode {
        None,
        Announce,
        Webhook,
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredAlertMode for CronAlertMode {
        Announce,
        Webhook,
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredAction for CronAction {
        Added,
        Updated,
        Removed,
        Started,
        Finished,
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredRunStatus for CronRunStatus {
        Ok,
        Error,
        Skipped,
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredCompletion for CronCompletion {
        Succeeded,
        Failed,
        Unknown,
    }

    #[serde(rename_all = "kebab-case")]
    enum StoredDeliveryStatus for CronDeliveryStatus {
        Delivered,
        NotDelivered,
        Unknown,
        NotRequested,
    }

    #[serde(rename_all = "snake_case")]
    enum StoredErrorReason for CronErrorReason {
        Auth,
        AuthPermanent,
        Billing,
        RateLimit,
        Overloaded,
        Timeout,
        ServerError,
        ModelNotFound,
        Format,
        ContextOverflow,
        EmptyResponse,
        Unknown,
    }
}

impl From<StoredSessionTarget> for String {
    fn from(target: StoredSessionTarget) -> Self {
        match target {
            StoredSessionTarget::Main => "main".into(),
            StoredSessionTarget::Isolated => "isolated".into(),
            StoredSessionTarget::Current => "current".into(),
            StoredSessionTarget::Session(key) => format!("session:{key}"),
        }
    }
}

impl TryFrom<String> for StoredSessionTarget {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_str() {
            "main" => Ok(Self::Main),
            "isolated" => Ok(Self::Isolated),
            "current" => Ok(Self::Current),
            other => match other.strip_prefix("session:").map(str::trim) {
                Some(key) if !key.is_empty() => Ok(Self::Session(key.into())),
                _ => Err("unknown session target"),
            },
        }
    }
}
