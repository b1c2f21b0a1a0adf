//! When a person is told about a job, where, and in what words. No I/O.

use std::time::Duration;

use cheliped_types::text::preview;
use cheliped_types::{Route, Timestamp};

use crate::storage::JobEntry;
use crate::{
    Alert, AlertKind, CronAlertMode, CronAlertSetting, CronCompletion, CronConfig,
    CronDeliveryMode, CronDeliveryStatus, CronDestination, CronDisableReason, CronErrorReason,
    CronJob, CronRun, CronRunStatus,
};

const AFTER: u32 = 2;
const COOLDOWN_MS: u64 = 3_600_000;

/// An alert, and the webhook that gets it if the runner does not.
#[derive(Debug)]
pub(crate) struct OutgoingAlert {
    pub(crate) alert: Alert,
    pub(crate) webhook: Option<String>,
}

/// A job's alert settings, over those that it inherits.
#[derive(Debug)]
struct Policy {
    is_on: bool,
    after: u32,
    cooldown: Duration,
    include_skipped: bool,
    /// Where alerts go, if that is not where results go.
    destination: Option<CronDestination>,
}

/// The alerts that `run` calls for. They are noted in `stored` as given.
pub(crate) fn decide(
    stored: &mut JobEntry,
    run: &CronRun,
    is_given_up: bool,
    config: &CronConfig,
    now: Timestamp,
) -> Vec<OutgoingAlert> {
    let policy = Policy::of(&stored.job, config);
    let mut news = Vec::new();
    if run.completion_status == Some(CronCompletion::Succeeded) {
        if stored.incident.take().is_some() && policy.is_on {
            news.push((AlertKind::Recovered, "is working again".to_owned()));
        }
    } else if let Some((cause, what)) = policy.trouble(&stored.job, run) {
        let last = &mut stored.job.state.last_failure_alert_at_ms;
        let is_cooling = last.is_some_and(|last| last <= now && now < last + policy.cooldown);
        if !is_given_up && !is_cooling && stored.incident.as_deref() != Some(cause) {
            *last = Some(now);
            stored.incident = Some(cause.into());
            news.push((AlertKind::Failing, what));
        }
    }
    if let Some(disabled) = stored.job.state.auto_disabled.as_ref().filter(|_| is_given_up) {
        let why = match disabled.reason {
            CronDisableReason::ScheduleErrors => "its schedule gives no further run".into(),
            _ => format!("it failed {}", times(disabled.consecutive_errors)),
        };
        news.push((AlertKind::Disabled, format!("has been disabled, because {why}")));
    }
    news.into_iter().map(|(kind, what)| policy.notice(stored, run, kind, &what)).collect()
}

impl Policy {
    fn of(job: &CronJob, config: &CronConfig) -> Self {
        let shared = config.failure_alert.clone().unwrap_or_default();
        let own = match &job.failure_alert {
            Some(CronAlertSetting::Custom(own)) => own.clone(),
            _ => Default::default(),
        };
        let delivery = job.delivery.as_ref();
        let layers = [
            Some(destination(shared.mode, shared.channel, shared.to, shared.account_id)),
            delivery.and_then(|delivery| delivery.failure_destination.clone()),
            Some(destination(own.mode, own.channel, own.to, own.account_id)),
        ];
        let destination = Some(layers.into_iter().flatten().fold(CronDestination::new(), overlay))
            .filter(|found| found.to.is_some() || found.channel.is_some());
        let announces = delivery.is_some_and(|to| to.mode == CronDeliveryMode::Announce);
        let is_on = match &job.failure_alert {
            Some(setting) => matches!(setting, CronAlertSetting::Custom(_)),
            None if shared.enabled == Some(false) => false,
            None if delivery.is_some_and(|to| to.best_effort == Some(true)) => false,
            None => announces || destination.is_some() || config.failure_alert.is_some(),
        };
        let cooldown_ms = own.cooldown_ms.or(shared.cooldown_ms).unwrap_or(COOLDOWN_MS);
        Self {
            is_on,
            after: own.after.or(shared.after).unwrap_or(AFTER),
            cooldown: Duration::from_millis(cooldown_ms),
            include_skipped: own.include_skipped.unwrap_or(shared.include_skipped),
            destination,
        }
    }

    /// What is wrong, if it is worth an alert: a word for the cause, and the rest of a sentence.
    fn trouble(&self, job: &CronJob, run: &CronRun) -> Option<(&'static str, String)> {
        let errors = job.state.consecutive_errors.unwrap_or(0);
        let skips = job.state.consecutive_skipped.unwrap_or(0);
        // A job that runs once and has no retry left will never reach the threshold.
        let is_last = job.schedule.is_once() && !job.enabled;
        match run.status.filter(|_| self.is_on)? {
            CronRunStatus::Error if errors >= self.after || is_last => {
                let reason = run.error_reason.unwrap_or(CronErrorReason::Unknown);
                Some((reason.as_str(), format!("has failed {}{}", times(errors), because(reason))))
            }
            CronRunStatus::Skipped if self.include_skipped && skips >= self.after => {
                Some(("skipped", format!("was skipped {}", times(skips))))
            }
            // The route that has just failed is no place for the news of it.
            CronRunStatus::Ok
                if run.delivery_status == Some(CronDeliveryStatus::NotDelivered)
                    && run.delivery_suppression_reason.is_none()
                    && self.destination.is_some() =>
            {
                Some(("delivery", "ran, but its result could not be delivered".into()))
            }
            _ => None,
        }
    }

    fn notice(
        &self,
        stored: &JobEntry,
        run: &CronRun,
        kind: AlertKind,
        what: &str,
    ) -> OutgoingAlert {
        let job = &stored.job;
        let mut text = format!("The scheduled job \"{}\" {what}.", preview(&job.name, 80));
        if kind != AlertKind::Recovered {
            text += &format!(" Its run history has the details (job {}).", job.id);
        }
        let key = format!("{}:{kind}", run.run_id.as_deref().unwrap_or(&job.id));
        let alert = Alert::new(key, kind, stored.view(), stored.authority.clone(), text);
        match self.destination.clone() {
            Some(hook) if hook.mode == Some(CronAlertMode::Webhook) => {
                OutgoingAlert { alert, webhook: hook.to }
            }
            Some(chat) => {
                let route = route(chat.channel, chat.to).map(|to| to.account_id(chat.account_id));
                OutgoingAlert { alert: alert.destination(route), webhook: None }
            }
            None => OutgoingAlert { alert: alert.destination(announce_route(job)), webhook: None },
        }
    }
}

fn destination(
    mode: Option<CronAlertMode>,
    channel: Option<String>,
    to: Option<String>,
    account_id: Option<String>,
) -> CronDestination {
    CronDestination::new().mode(mode).channel(channel).to(to).account_id(account_id)
}

/// `over`, completed from `under` unless the two name different ways out. A recipient means
/// nothing on another channel.
fn overlay(under: CronDestination, over: CronDestination) -> CronDestination {
    let mode = |layer: &CronDestination| layer.mode.unwrap_or(CronAlertMode::Announce);
    let is_elsewhere = (over.mode.is_some() || over.to.is_some()) && mode(&over) != mode(&under)
        || over.channel.is_some() && over.channel != under.channel;
    if is_elsewhere {
        return over;
    }
    destination(
        over.mode.or(under.mode),
        over.channel.or(under.channel),
        over.to.or(under.to),
        over.account_id.or(under.account_id),
    )
}

fn announce_route(job: &CronJob) -> Option<Route> {
    let delivery = job.delivery.clone().filter(|to| to.mode == CronDeliveryMode::Announce)?;
    let thread_id = delivery.thread_id.map(|id| id.to_string());
    Some(route(delivery.channel, delivery.to)?.account_id(delivery.account_id).thread_id(thread_id))
}

fn route(channel: Option<String>, to: Option<String>) -> Option<Route> {
    let channel = channel.unwrap_or_else(|| "last".into());
    (channel != "last" || to.is_some()).then(|| Route::new(channel).to(to))
}

fn times(count: u32) -> String {
    if count == 1 { "once".into() } else { format!("{count} times in a row") }
}

fn because(reason: CronErrorReason) -> &'static str {
    match reason {
        CronErrorReason::Auth | CronErrorReason::AuthPermanent => ": the model's key was rejected",
        CronErrorReason::Billing => ": the model's provider wants payment",
        CronErrorReason::RateLimit => ": the model is rate limited",
        CronErrorReason::Overloaded | CronErrorReason::ServerError => ": the model is unavailable",
        CronErrorReason::Timeout => ": it timed out",
        CronErrorReason::ModelNotFound => ": its model does not exist",
        CronErrorReason::ContextOverflow => ": its conversation is too long for the model",
        _ => "",
    }
}
