//! From a request to a valid job. No I/O.

mod check;
mod patch;

use cheliped_types::Timestamp;

use crate::schedule::{self, Timetable};
use crate::storage::JobEntry;
use crate::{
    Authority, CronAddParams, CronDelivery, CronDeliveryMode, CronError, CronJob, CronJobState,
    CronPatch, CronPayload, CronSchedule, CronSessionTarget,
};

/// What a definition depends on besides the request.
#[derive(Debug)]
pub(crate) struct EditContext {
    pub(crate) now: Timestamp,
    /// The time zone of a cron expression that names none.
    pub(crate) zone: Option<String>,
}

pub(crate) fn create(
    id: String,
    params: CronAddParams,
    authority: Authority,
    &EditContext { now, ref zone }: &EditContext,
) -> Result<JobEntry, CronError> {
    let job = CronJob::new(
        id,
        if params.name.is_empty() { default_name(&params.payload) } else { params.name },
        now,
        now,
        schedule::complete(params.schedule, zone.as_deref(), now)?,
        params.session_target.unwrap_or_else(|| default_target(&params.payload)),
        params.wake_mode.unwrap_or_default(),
        params.payload,
        CronJobState::new(),
    )
    .enabled(params.enabled.unwrap_or(true))
    .display_name(params.display_name)
    .description(params.description)
    .agent_id(params.agent_id)
    .session_key(params.session_key)
    .owner(params.owner)
    .delete_after_run(params.delete_after_run)
    .delivery(params.delivery)
    .failure_alert(params.failure_alert)
    .max_lateness_ms(params.max_lateness_ms);

    let mut stored = JobEntry::new(job, authority);
    fill_defaults(&mut stored);
    check::job(&stored.job)?;
    let first = Timetable::new(&stored.job.schedule, &stored.job.id)?.first(now)?;
    stored.job.state.next_run_at_ms = stored.job.enabled.then_some(first);
    Ok(stored)
}

/// Applies `patch`. The job's due time stays unless the patch changes its schedule, its switch or
/// that time itself.
pub(crate) fn edit(
    stored: &mut JobEntry,
    mut patch: CronPatch,
    &EditContext { now, ref zone }: &EditContext,
) -> Result<(), CronError> {
    let before = stored.job.clone();
    let state = patch.state.take().unwrap_or_default();
    if let Some(mut schedule) = patch.schedule.take() {
        if let (CronSchedule::Every(new), CronSchedule::Every(old)) =
            (&mut schedule, &before.schedule)
            && new.every_ms == old.every_ms
        {
            new.anchor_ms = new.anchor_ms.or(old.anchor_ms);
        }
        stored.job.schedule = schedule::complete(schedule, zone.as_deref(), now)?;
        if before.schedule.is_once() && !stored.job.schedule.is_once() {
            stored.job.delete_after_run = None;
        }
    }
    patch::apply(&mut stored.job, patch);
    fill_defaults(stored);
    check::job(&stored.job)?;

    let job = &mut stored.job;
    let is_resumed = job.enabled && !before.enabled;
    if is_resumed {
        job.state.auto_disabled = None;
        job.state.consecutive_errors = job.state.consecutive_errors.map(|_| 0);
        stored.incident = None;
    }
    if is_resumed || job.schedule != before.schedule {
        let first = Timetable::new(&job.schedule, &job.id)?.first(now)?;
        if job.schedule.is_once() && stored.last_slot == Some(first) {
            return Err(CronError::invalid("the job has had its one run; give it a new time"));
        }
        job.state.next_run_at_ms = Some(first);
    }
    job.state.consecutive_errors = state.consecutive_errors.or(job.state.consecutive_errors);
    let next = state.next_run_at_ms.or(job.state.next_run_at_ms);
    job.state.next_run_at_ms = next.filter(|_| job.enabled);
    job.updated_at_ms = now;
    stored.revision += 1;
    Ok(())
}

fn default_name(payload: &CronPayload) -> String {
    let text = match payload {
        CronPayload::SystemEvent(event) => event.text.clone(),
        CronPayload::AgentTurn(turn) => turn.message.clone(),
        CronPayload::Command(command) => command.argv.join(" "),
        CronPayload::Custom(_) => String::new(),
    };
    cheliped_types::text::preview(text.trim().lines().next().unwrap_or("job"), 60)
}

fn default_target(payload: &CronPayload) -> CronSessionTarget {
    match payload {
        CronPayload::SystemEvent(_) => CronSessionTarget::Main,
        _ => CronSessionTarget::Isolated,
    }
}

fn fill_defaults(JobEntry { job, authority, .. }: &mut JobEntry) {
    job.name = job.name.trim().to_owned();
    if job.schedule.is_once() {
        job.delete_after_run.get_or_insert(true);
    }
    if job.session_target == CronSessionTarget::Current {
        job.session_key = job.session_key.take().or_else(|| authority.session_key.clone());
        if job.session_key.is_none() {
            job.session_target = CronSessionTarget::Isolated;
        }
    }
    // A custom payload has no chat to announce its result to.
    if job.session_target != CronSessionTarget::Main
        && !matches!(job.payload, CronPayload::Custom(_))
    {
        job.delivery.get_or_insert(CronDelivery::new(CronDeliveryMode::Announce));
    }
}
