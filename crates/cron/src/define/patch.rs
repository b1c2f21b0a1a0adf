//! Merges a patch into a job, field by field.

use crate::{
    CronAgentTurn, CronAlertSetting, CronCommand, CronDelivery, CronDeliveryMode,
    CronDeliveryPatch, CronFailureAlert, CronJob, CronPatch, CronPayload, CronPayloadPatch,
    CronSessionTarget, CronSystemEvent,
};

/// Sets each of the named fields that `$patch` has a value for.
macro_rules! merge {
    ($target:ident, $patch:ident: $($field:ident),*) => {
        $(if let Some(value) = $patch.$field {
            $target.$field = value;
        })*
    };
}

/// Applies all of `patch` but its schedule and its state.
pub(super) fn apply(job: &mut CronJob, patch: CronPatch) {
    merge!(job, patch: name, display_name, description, enabled, agent_id, session_key);
    merge!(job, patch: session_target, wake_mode, max_lateness_ms);
    job.delete_after_run = patch.delete_after_run.or(job.delete_after_run);
    if let Some(patch) = patch.payload {
        job.payload = payload(job.payload.clone(), patch);
    }
    let is_main = job.session_target == CronSessionTarget::Main;
    if is_main {
        // A job that moves to the main session leaves its chat behind.
        job.delivery.take_if(|delivery| delivery.mode == CronDeliveryMode::Announce);
    }
    if let Some(patch) = patch.delivery {
        let mode = if is_main { CronDeliveryMode::None } else { CronDeliveryMode::Announce };
        delivery(job.delivery.get_or_insert(CronDelivery::new(mode)), patch);
    }
    job.failure_alert = match (patch.failure_alert, job.failure_alert.take()) {
        (None, kept) => kept,
        (Some(Some(CronAlertSetting::Switch(on))), _) => Some(CronAlertSetting::Switch(on)),
        (Some(Some(CronAlertSetting::Custom(patch))), old) => {
            let mut alert = match old {
                Some(CronAlertSetting::Custom(alert)) => alert,
                _ => CronFailureAlert::new(),
            };
            merge!(alert, patch: after, cooldown_ms, include_skipped, mode, channel, to, account_id);
            Some(CronAlertSetting::Custom(alert))
        }
        (Some(None), _) => None,
    };
}

/// A payload of another kind starts empty, so the check that follows asks for its text.
fn payload(old: CronPayload, patch: CronPayloadPatch) -> CronPayload {
    match patch {
        CronPayloadPatch::SystemEvent(patch) => {
            let mut event = match old {
                CronPayload::SystemEvent(event) => event,
                other => CronSystemEvent::new("").tools_allow(tools(other)),
            };
            merge!(event, patch: text, tools_allow);
            event.into()
        }
        CronPayloadPatch::AgentTurn(patch) => {
            let mut turn = match old {
                CronPayload::AgentTurn(turn) => turn,
                other => CronAgentTurn::new("").tools_allow(tools(other)),
            };
            merge!(turn, patch: message, model, fallbacks, thinking, timeout_seconds);
            merge!(turn, patch: light_context, tools_allow);
            turn.into()
        }
        CronPayloadPatch::Command(patch) => {
            let mut command = match old {
                CronPayload::Command(command) => command,
                other => CronCommand::new([]).tools_allow(tools(other)),
            };
            merge!(command, patch: argv, cwd, env, input, timeout_seconds);
            merge!(command, patch: no_output_timeout_seconds, output_max_bytes, tools_allow);
            command.into()
        }
        CronPayloadPatch::Custom(custom) => custom.into(),
    }
}

/// A cap on tools outlives a change of kind, because dropping it would widen the job.
fn tools(payload: CronPayload) -> Option<Vec<String>> {
    match payload {
        CronPayload::SystemEvent(event) => event.tools_allow,
        CronPayload::AgentTurn(turn) => turn.tools_allow,
        CronPayload::Command(command) => command.tools_allow,
        CronPayload::Custom(_) => None,
    }
}

fn delivery(delivery: &mut CronDelivery, patch: CronDeliveryPatch) {
    let is_webhook = |mode| mode == CronDeliveryMode::Webhook;
    if patch.mode.is_some_and(|mode| is_webhook(mode) != is_webhook(delivery.mode)) {
        delivery.channel = None;
        delivery.to = None;
        delivery.thread_id = None;
        delivery.account_id = None;
    }
    if patch.mode.is_some_and(|mode| mode != CronDeliveryMode::Announce) {
        delivery.completion_destination = None;
    }
    merge!(delivery, patch: mode, channel, to, thread_id, account_id, best_effort);
    merge!(delivery, patch: completion_destination);
    if let Some(patch) = patch.failure_destination {
        let mut destination = delivery.failure_destination.take().unwrap_or_default();
        delivery.failure_destination = patch.map(|patch| {
            merge!(destination, patch: mode, channel, to, account_id);
            destination
        });
    }
}
