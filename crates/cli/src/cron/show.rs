//! Jobs and runs as text.

use cheliped::cron::schedule::{local_time, upcoming};
use cheliped::protocol::Timestamp;
use cheliped::protocol::text::preview;
use cheliped::wire::{CronJob, CronRunLogEntry, CronSchedule};

use crate::output::Table;

/// What was done to `job`, and its next three runs: in its own zone, else in `zone`, else ours.
pub(super) fn job(done: &str, job: &CronJob, zone: Option<&str>) -> String {
    let heading = format!("{done} {} ({}), {}.", name(job), job.id, schedule(&job.schedule));
    let Some(next) = job.state.next_run_at_ms else {
        return format!("{heading}\nIt is disabled, and runs only by hand.");
    };
    let later = upcoming(&job.schedule, &job.id, next, 2).unwrap_or_default();
    let zone = zone_of(job).or(zone);
    let times = [next].into_iter().chain(later).map(|at| format!("\n  {}", time(at, zone)));
    format!("{heading}\nIt runs next at:{}", times.collect::<String>())
}

pub(super) fn jobs(jobs: &[CronJob]) -> String {
    let lines = jobs.iter().map(|job| {
        let state = &job.state;
        let next = match (state.running_at_ms, state.next_run_at_ms, &state.auto_disabled) {
            (Some(_), ..) => "running".into(),
            (_, Some(next), _) => format!("next {}", time(next, zone_of(job))),
            (.., Some(disabled)) => format!("disabled ({})", disabled.reason),
            _ => "disabled".into(),
        };
        let last = state.last_run_status.map(|last| format!("last {last}")).unwrap_or_default();
        [job.id.clone(), name(job), schedule(&job.schedule), next, last]
    });
    if jobs.is_empty() { "There are no such jobs.".into() } else { Table::bare(lines).to_string() }
}

pub(super) fn runs(entries: &[CronRunLogEntry]) -> String {
    let lines = entries.iter().map(|CronRunLogEntry { ts, job_id, job_name, run, .. }| {
        let remarks = run.diagnostics.iter().flat_map(|all| &all.entries).map(|it| &it.message);
        let details = [&run.error, &run.summary, &run.delivery_error].into_iter().flatten();
        let details = details.chain(remarks).map(|text| format!("\n    {}", preview(text, 300)));
        format!(
            "{}  {}  {}  {}  delivery {}{}",
            time(run.run_at_ms.unwrap_or(*ts), None),
            preview(job_name.as_ref().unwrap_or(job_id), 60),
            run.status.map_or("unknown", |status| status.as_str()),
            span(run.duration_ms.unwrap_or(0)),
            run.delivery_status.unwrap_or_default(),
            details.collect::<String>()
        )
    });
    joined(lines, "There are no such runs.")
}

fn name(job: &CronJob) -> String {
    format!("\"{}\"", preview(job.display_name.as_ref().unwrap_or(&job.name), 60))
}

fn schedule(schedule: &CronSchedule) -> String {
    match schedule {
        CronSchedule::Every(every) => format!("every {}", span(every.every_ms)),
        CronSchedule::Cron(cron) => {
            let zone = cron.tz.as_deref().unwrap_or("the gateway's zone");
            let stagger = cron.stagger_ms.filter(|&ms| ms > 0);
            let stagger = stagger.map(|ms| format!(", staggered within {}", span(ms)));
            format!("{} in {zone}{}", preview(&cron.expr, 60), stagger.unwrap_or_default())
        }
        _ => "once".into(),
    }
}

fn zone_of(job: &CronJob) -> Option<&str> {
    match &job.schedule {
        CronSchedule::Cron(cron) => cron.tz.as_deref(),
        _ => None,
    }
}

/// This machine may lack a zone that the gateway has, and then shows its own.
fn time(time: Timestamp, zone: Option<&str>) -> String {
    local_time(time, zone).or_else(|_| local_time(time, None)).unwrap_or_default()
}

/// A duration as it would be typed, such as `1h30m`.
fn span(mut ms: u64) -> String {
    let mut text = String::new();
    for (unit, size) in [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)]
    {
        if ms >= size {
            text += &format!("{}{unit}", ms / size);
            ms %= size;
        }
    }
    if text.is_empty() { "0ms".into() } else { text }
}

fn joined(lines: impl Iterator<Item = String>, otherwise: &str) -> String {
    lines.reduce(|all, line| all + "\n" + &line).unwrap_or_else(|| otherwise.into())
}
