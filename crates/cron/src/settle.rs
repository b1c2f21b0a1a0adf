//! What the end of a run does to its job: history, streaks, the next slot, alerts. No I/O.

use std::time::Duration;

use cheliped_types::text::prefix;
use cheliped_types::{FailureKind, Timestamp};

use crate::alerts::{self, OutgoingAlert};
use crate::schedule::{ScheduleError, Timetable};
use crate::setback::follow_clock;
use crate::storage::{Change, Claim, HistoryEntry, JobEntry};
use crate::{
    CronAction, CronAutoDisabled, CronCompletion, CronConfig, CronDeliveryStatus, CronDiagnostic,
    CronDiagnostics, CronDisableReason, CronEvent, CronJob, CronRun, CronRunLogEntry,
    CronRunStatus, Report,
};

/// The wait after the first, second and further errors in a row, in seconds.
const BACKOFF: [u64; 5] = [30, 60, 300, 900, 3600];
const MAX_RETRIES: u32 = 3;
const MAX_ERRORS: u32 = 10;
/// The least time between the end of a run and the next one by the calendar.
const MIN_GAP: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(1);
const MAX_TEXT_CHARS: usize = 2000;
const MAX_COUNTED_SLOTS: usize = 1000;

/// What became of a claim.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    pub(crate) report: Report,
    pub(crate) at: Timestamp,
    /// Set for a slot that was missed: the slots after this time are still wanted.
    pub(crate) resume_after: Option<Timestamp>,
}

#[derive(Debug)]
pub(crate) struct Settlement {
    pub(crate) change: Change,
    pub(crate) events: Vec<CronEvent>,
    pub(crate) notices: Vec<OutgoingAlert>,
}

pub(crate) fn settle(
    mut stored: JobEntry,
    claim: &Claim,
    outcome: &Outcome,
    config: &CronConfig,
) -> Settlement {
    let mut run = describe(&stored.job, claim, outcome);
    let was_enabled = stored.job.enabled;
    stored.claim = None;
    remember(&mut stored.job, &run, outcome);
    if claim.advances {
        stored.last_slot = Some(claim.due_at);
        advance(&mut stored.job, claim, outcome, &mut run);
        follow_clock(&mut stored, outcome.at);
    }
    let is_given_up = was_enabled && !stored.job.enabled && !stored.job.schedule.is_once();
    if outcome.report.disables_job {
        stored.job.enabled = false;
        stored.job.state.next_run_at_ms = None;
    }
    run.next_run_at_ms = stored.job.state.next_run_at_ms;

    let notices = alerts::decide(&mut stored, &run, is_given_up, config, outcome.at);
    let is_spent = claim.advances
        && stored.job.schedule.is_once()
        && stored.job.delete_after_run == Some(true)
        && run.completion_status == Some(CronCompletion::Succeeded);

    let mut events = vec![event(CronAction::Finished, &stored, run.clone())];
    if is_spent && !stored.removed {
        events.push(event(CronAction::Removed, &stored, CronRun::new()));
    }
    let logged = Some(log(&mut stored, run, outcome.at));
    let job = (!is_spent && !stored.removed).then_some(stored);
    Settlement { change: Change { job, logged, scratch: None }, events, notices }
}

pub(crate) fn event(action: CronAction, stored: &JobEntry, run: CronRun) -> CronEvent {
    let next = stored.job.state.next_run_at_ms.filter(|_| action != CronAction::Removed);
    CronEvent::new(&stored.job.id, action, run.next_run_at_ms(next)).job(Box::new(stored.view()))
}

/// Makes `run` the next entry of the job's history.
pub(crate) fn log(stored: &mut JobEntry, run: CronRun, now: Timestamp) -> HistoryEntry {
    stored.runs += 1;
    let job = &stored.job;
    let entry = CronRunLogEntry::new(now, &job.id, CronAction::Finished, run);
    HistoryEntry {
        number: stored.runs,
        agent_id: job.agent_id.clone(),
        home: job.session_key.clone(),
        entry: entry.job_name(job.name.clone()),
    }
}

/// The run as clients see it, but for what follows from the schedule.
pub(crate) fn describe(job: &CronJob, claim: &Claim, outcome: &Outcome) -> CronRun {
    let report = &outcome.report;
    let cut = |text: &Option<String>| text.as_deref().map(|t| prefix(t, MAX_TEXT_CHARS).to_owned());
    let started_at = claim.started_at().unwrap_or(outcome.at);
    let delivered = match report.delivery_status {
        CronDeliveryStatus::Delivered => Some(true),
        CronDeliveryStatus::NotDelivered => Some(false),
        CronDeliveryStatus::NotRequested if report.session_id.is_some() => Some(false),
        _ => None,
    };
    let mut run = CronRun::new()
        .run_id(claim.run_id.clone())
        .run_at_ms(started_at)
        .duration_ms(outcome.at.millis_since(started_at))
        .status(report.status)
        .completion_status(completion(job, report))
        .error(cut(&report.error))
        .error_reason(report.failure.map(Into::into))
        .summary(cut(&report.summary))
        .delivered(delivered)
        .delivery_status(report.delivery_status)
        .delivery_error(cut(&report.delivery_error))
        .delivery_suppression_reason(report.suppressed.clone())
        .session_id(report.session_id.clone())
        .session_key(report.session_key.clone())
        .provider(report.provider.clone())
        .model(report.model.clone())
        .usage(report.usage.map(Into::into));
    if report.incomplete {
        remark(&mut run, outcome.at, "agent-run", "the result is incomplete".into());
    }
    run
}

fn completion(job: &CronJob, report: &Report) -> CronCompletion {
    let is_best_effort = job.delivery.as_ref().is_some_and(|to| to.best_effort == Some(true));
    match report.delivery_status {
        _ if report.status != CronRunStatus::Ok || report.incomplete => CronCompletion::Failed,
        _ if is_best_effort || report.suppressed.is_some() => CronCompletion::Succeeded,
        CronDeliveryStatus::NotDelivered => CronCompletion::Failed,
        CronDeliveryStatus::Unknown => CronCompletion::Unknown,
        _ => CronCompletion::Succeeded,
    }
}

fn remember(job: &mut CronJob, run: &CronRun, outcome: &Outcome) {
    let state = &mut job.state;
    let streak = |count: Option<u32>, status| {
        Some(if run.status == Some(status) { count.unwrap_or(0).saturating_add(1) } else { 0 })
    };
    // A slot that was missed says nothing about whether the job works.
    if outcome.resume_after.is_none() {
        state.consecutive_errors = streak(state.consecutive_errors, CronRunStatus::Error);
    }
    state.consecutive_skipped = streak(state.consecutive_skipped, CronRunStatus::Skipped);
    state.last_run_at_ms = run.run_at_ms;
    state.last_run_status = run.status;
    state.last_error = run.error.clone();
    state.last_error_reason = run.error_reason;
    state.last_duration_ms = run.duration_ms;
    state.last_delivered = run.delivered;
    state.last_delivery_status = run.delivery_status;
    state.last_delivery_error = run.delivery_error.clone();
}

/// Moves the job's due time on, or disables it.
fn advance(job: &mut CronJob, claim: &Claim, outcome: &Outcome, run: &mut CronRun) {
    let has_failed = outcome.report.status == CronRunStatus::Error;
    let errors = job.state.consecutive_errors.filter(|_| has_failed).unwrap_or(0);
    let wait = BACKOFF.iter().take(errors as usize).next_back();
    let backoff = wait.map(|&seconds| outcome.at + Duration::from_secs(seconds));
    let retry = backoff.filter(|_| errors <= MAX_RETRIES && is_transient(outcome.report.failure));
    let given_up = |reason, errors: u32| Some(CronAutoDisabled::new(reason, outcome.at, errors));

    let next = if job.schedule.is_once() {
        retry
    } else if errors >= MAX_ERRORS {
        job.state.auto_disabled = given_up(CronDisableReason::ConsecutiveFailures, errors);
        None
    } else {
        match next_slot(job, claim, outcome) {
            Ok((timetable, slot)) => {
                let next = retry.unwrap_or(slot.max(backoff.unwrap_or(slot)));
                let is_backed_off = has_failed && next > slot;
                let end = if is_backed_off { next } else { slot.min(outcome.at + TICK) };
                note_passed_slots(&timetable, claim.due_at, end, run);
                Some(next)
            }
            Err(error) => {
                job.state.auto_disabled = given_up(CronDisableReason::ScheduleErrors, 1);
                job.state.last_error = Some(error.to_string());
                None
            }
        }
    };
    job.enabled = next.is_some();
    job.state.next_run_at_ms = next;
}

fn is_transient(kind: Option<FailureKind>) -> bool {
    use FailureKind::{Overloaded, RateLimit, ServerError, Timeout, Unreachable};
    matches!(kind, Some(RateLimit | Overloaded | ServerError | Unreachable | Timeout))
}

/// Always later than the slot that has ended, also if the clock has gone back.
fn next_slot(
    job: &CronJob,
    claim: &Claim,
    outcome: &Outcome,
) -> Result<(Timetable, Timestamp), ScheduleError> {
    let mut timetable = Timetable::new(&job.schedule, &job.id)?;
    if let Timetable::Every { anchor, .. } = &mut timetable {
        *anchor = claim.due_at.min(*anchor);
    }
    let after = outcome.resume_after.unwrap_or(outcome.at).max(claim.due_at);
    let slot = timetable.require_next(after)?;
    let slot = match (&timetable, claim.started_at()) {
        (Timetable::Every { interval, .. }, Some(start)) if start + *interval > after => {
            start + *interval
        }
        (Timetable::Calendar { .. }, Some(_)) => slot.max(outcome.at + MIN_GAP),
        _ => slot,
    };
    Ok((timetable, slot))
}

/// Puts on record the slots between `due_at` and `end`, which get no run of their own.
fn note_passed_slots(timetable: &Timetable, due_at: Timestamp, end: Timestamp, run: &mut CronRun) {
    let timetable = match *timetable {
        Timetable::Every { interval, .. } => &Timetable::Every { interval, anchor: due_at },
        _ => timetable,
    };
    let mut passed = timetable.after(due_at).take_while(|&slot| slot < end);
    let Some(first) = passed.next() else { return };
    let message = match 1 + passed.take(MAX_COUNTED_SLOTS).count() {
        1 => "missed 1 later slot".into(),
        count if count > MAX_COUNTED_SLOTS => {
            format!("missed over {MAX_COUNTED_SLOTS} later slots")
        }
        count => format!("missed {count} later slots"),
    };
    remark(run, first, "cron-preflight", message);
}

fn remark(run: &mut CronRun, time: Timestamp, source: &str, message: String) {
    let diagnostics = run.diagnostics.get_or_insert_with(|| CronDiagnostics::new([]));
    diagnostics.entries.push(CronDiagnostic::new(time, source, "warn", message));
}
