//! What makes a job's definition valid, its schedule aside.

use cheliped_types::ThinkingLevel;

use crate::{
    CronAlertMode, CronAlertSetting, CronDelivery, CronDeliveryMode, CronError, CronJob,
    CronPayload, CronSessionTarget,
};

const MAX_NAME_CHARS: usize = 200;
const MAX_JOB_BYTES: usize = 256 * 1024;

pub(super) fn job(job: &CronJob) -> Result<(), CronError> {
    for (field, value) in [
        ("name", Some(&job.name)),
        ("displayName", job.display_name.as_ref()),
        ("agentId", job.agent_id.as_ref()),
    ] {
        filled(field, value)?;
        let is_short = value.is_none_or(|value| value.chars().count() <= MAX_NAME_CHARS);
        require(is_short, &format!("{field} is longer than {MAX_NAME_CHARS} characters"))?;
    }
    filled("sessionKey", job.session_key.as_ref())?;
    require(job.max_lateness_ms.is_none_or(|ms| ms >= 1000), "maxLatenessMs must be 1000 or more")?;

    let is_main = job.session_target == CronSessionTarget::Main;
    payload(&job.payload, is_main)?;
    job.delivery.iter().try_for_each(|settings| delivery(settings, is_main))?;
    match &job.failure_alert {
        Some(CronAlertSetting::Switch(on)) => {
            require(!on, "failureAlert must be false or an object")?;
        }
        Some(CronAlertSetting::Custom(alert)) => {
            require(alert.after != Some(0), "failureAlert.after must be 1 or more")?;
            alert_target("failureAlert.to", alert.mode, alert.to.as_ref())?;
        }
        None => {}
    }
    let is_small = serde_json::to_vec(job).is_ok_and(|json| json.len() <= MAX_JOB_BYTES);
    require(is_small, "the job is larger than 256 KiB")
}

fn payload(payload: &CronPayload, is_main: bool) -> Result<(), CronError> {
    match (payload, is_main) {
        (CronPayload::SystemEvent(event), true) => filled("payload.text", Some(&event.text)),
        (CronPayload::AgentTurn(turn), false) => {
            filled("payload.message", Some(&turn.message))?;
            filled("payload.model", turn.model.as_ref())?;
            if let Some(Err(error)) = turn.thinking.as_deref().map(str::parse::<ThinkingLevel>) {
                return Err(CronError::invalid(format!("payload.thinking: {error}")));
            }
            seconds("payload.timeoutSeconds", turn.timeout_seconds)
        }
        (CronPayload::Command(command), false) => {
            let program = command.argv.first().filter(|program| !program.trim().is_empty());
            require(program.is_some(), "payload.argv must start with a program")?;
            filled("payload.cwd", command.cwd.as_ref())?;
            let is_name = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);
            require(command.env.keys().all(is_name), "payload.env has an invalid name")?;
            require(command.output_max_bytes != Some(0), "payload.outputMaxBytes must not be 0")?;
            seconds("payload.timeoutSeconds", command.timeout_seconds)?;
            seconds("payload.noOutputTimeoutSeconds", command.no_output_timeout_seconds)
        }
        (CronPayload::Custom(custom), _) => {
            seconds("payload.timeoutSeconds", custom.timeout_seconds)
        }
        (_, true) => Err(CronError::invalid(r#"sessionTarget "main" needs a systemEvent payload"#)),
        (_, false) => Err(CronError::invalid(
            r#"a systemEvent needs sessionTarget "main"; other targets take an agentTurn or a command"#,
        )),
    }
}

fn delivery(delivery: &CronDelivery, is_main: bool) -> Result<(), CronError> {
    filled("delivery.channel", delivery.channel.as_ref())?;
    filled("delivery.to", delivery.to.as_ref())?;
    let announces = delivery.mode == CronDeliveryMode::Announce;
    require(
        !(is_main && announces),
        r#"delivery mode "announce" needs a sessionTarget other than "main""#,
    )?;
    if delivery.mode == CronDeliveryMode::Webhook {
        url("delivery.to", delivery.to.as_ref())?;
    }
    if let Some(also) = &delivery.completion_destination {
        require(
            announces && also.mode == Some(CronAlertMode::Webhook),
            r#"delivery.completionDestination must be a webhook, beside mode "announce""#,
        )?;
        url("delivery.completionDestination.to", also.to.as_ref())?;
    }
    delivery.failure_destination.iter().try_for_each(|destination| {
        alert_target("delivery.failureDestination.to", destination.mode, destination.to.as_ref())
    })
}

fn alert_target(
    field: &str,
    mode: Option<CronAlertMode>,
    to: Option<&String>,
) -> Result<(), CronError> {
    if mode == Some(CronAlertMode::Webhook) { url(field, to) } else { filled(field, to) }
}

fn url(field: &str, url: Option<&String>) -> Result<(), CronError> {
    let is_valid = url.and_then(|url| url.split_once("://")).is_some_and(|(scheme, rest)| {
        ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
            && rest.starts_with(|first: char| first.is_alphanumeric() || first == '[')
            && !rest.contains(char::is_whitespace)
    });
    require(is_valid, &format!("a webhook needs an http or https URL in {field}"))
}

fn seconds(field: &str, value: Option<f64>) -> Result<(), CronError> {
    let is_valid = value.is_none_or(|seconds| (0.0..=604_800.0).contains(&seconds));
    require(is_valid, &format!("{field} must be from 0 to 604800, which is a week"))
}

fn filled(field: &str, value: Option<&String>) -> Result<(), CronError> {
    let is_filled = value.is_none_or(|value| !value.trim().is_empty());
    require(is_filled, &format!("{field} must not be blank"))
}

fn require(holds: bool, cause: &str) -> Result<(), CronError> {
    if holds { Ok(()) } else { Err(CronError::invalid(cause)) }
}
