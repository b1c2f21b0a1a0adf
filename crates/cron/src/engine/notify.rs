//! Results and alerts on their way out.

use std::time::Duration;

use cheliped_store::StoreError;
use cheliped_types::Timestamp;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::with_store_timeout;
use crate::alerts::OutgoingAlert;
use crate::settle::{Outcome, describe};
use crate::storage::{Claim, encode};
use crate::{
    AlertKind, CronAction, CronDeliveryMode, CronDeliveryStatus, CronEvent, CronJob, CronRunStatus,
    SchedulerSettings, WebhookError,
};

/// The waits before the second and the third try.
const RETRIES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// For an implementation that has no timeout of its own.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(20);

/// What a webhook gets of an alert.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AlertBody<'a> {
    job_id: &'a str,
    job_name: &'a str,
    kind: AlertKind,
    message: &'a str,
    run_at_ms: Option<Timestamp>,
}

/// The webhook that gets the results of `job`.
pub(super) fn result_webhook(job: &CronJob) -> Option<&str> {
    let delivery = job.delivery.as_ref()?;
    match delivery.mode {
        CronDeliveryMode::Webhook => delivery.to.as_deref(),
        _ => delivery.completion_destination.as_ref()?.to.as_deref(),
    }
}

/// Sends a run's result to the job's webhook at `url`, and notes how that went.
pub(super) async fn post_result(
    settings: &SchedulerSettings,
    url: &str,
    job: &CronJob,
    claim: &Claim,
    outcome: &mut Outcome,
) {
    let is_only_way = job.delivery.as_ref().is_some_and(|it| it.mode == CronDeliveryMode::Webhook);
    let run = describe(job, claim, outcome).summary(outcome.report.summary.clone());
    let report = &mut outcome.report;
    let is_empty = report.summary.as_deref().is_none_or(|text| text.trim().is_empty());
    if report.status == CronRunStatus::Ok && (is_empty || report.suppressed.is_some()) {
        if is_only_way {
            report.delivery_status = CronDeliveryStatus::NotDelivered;
            report.suppressed.get_or_insert_with(|| "empty".into());
        }
        return;
    }
    // The job itself stays here: its payload may hold secrets.
    let mut event = CronEvent::new(&job.id, CronAction::Finished, run);
    if is_only_way {
        event.run.delivery_status = None;
        event.run.delivered = None;
    }
    let failure = post(settings, url, &claim.run_id, &event).await.err();
    if is_only_way {
        report.delivery_status = match failure {
            None => CronDeliveryStatus::Delivered,
            Some(WebhookError::Unknown(_)) => CronDeliveryStatus::Unknown,
            Some(_) => CronDeliveryStatus::NotDelivered,
        };
        report.delivery_error = failure.map(|error| error.to_string());
    } else if let Some(error) = failure {
        tracing::warn!(job = job.id, %error, "a cron job's second destination failed");
    }
}

pub(super) async fn send_alert(
    settings: &SchedulerSettings,
    OutgoingAlert { alert, webhook }: OutgoingAlert,
) -> Result<(), StoreError> {
    let Some(url) = webhook else { return with_store_timeout(settings.runner.alert(alert)).await };
    let job = &alert.job;
    let body = AlertBody {
        job_id: &job.id,
        job_name: &job.name,
        kind: alert.kind,
        message: &alert.text,
        run_at_ms: job.state.last_run_at_ms,
    };
    if let Err(error) = post(settings, &url, &alert.key, &body).await {
        tracing::warn!(job = job.id, %error, "cannot post a cron job's alert");
    }
    Ok(())
}

async fn post(
    settings: &SchedulerSettings,
    url: &str,
    key: &str,
    body: &impl Serialize,
) -> Result<(), WebhookError> {
    let refused = |cause: &str| WebhookError::Refused(cause.into());
    let webhooks = settings.webhooks.as_ref().ok_or_else(|| refused("webhooks are not set up"))?;
    let json = encode(body).map_err(|error| refused(&error.to_string()))?;
    let mut waits = RETRIES.into_iter();
    loop {
        let posted = (timeout(WEBHOOK_TIMEOUT, webhooks.post(url, key, json.clone())).await)
            .unwrap_or_else(|_| Err(WebhookError::Unknown("the webhook timed out".into())));
        match (posted, waits.next()) {
            (Err(WebhookError::Unavailable(_)), Some(wait)) => sleep(wait).await,
            (posted, _) => return posted,
        }
    }
}
