//! What a clock that has gone back means for a job's due time. No I/O.

use std::time::Duration;

use cheliped_store::setback;
use cheliped_types::Timestamp;

use crate::CronSchedule;
use crate::schedule::Timetable;
use crate::storage::JobEntry;

/// As in Vixie cron, a longer jump is a correction, after which only the new time counts.
const CORRECTION: Duration = Duration::from_hours(3);

/// Brings the job's due time forward if it was set before the clock went back to `now`. Says
/// whether that has changed the job.
pub(crate) fn follow_clock(stored: &mut JobEntry, now: Timestamp) -> bool {
    let Some(sooner) = sooner(stored, now) else { return false };
    stored.job.state.next_run_at_ms = Some(sooner);
    stored.setbacks = stored.setbacks.saturating_add(1);
    true
}

fn sooner(stored: &JobEntry, now: Timestamp) -> Option<Timestamp> {
    let job = &stored.job;
    let due_at = job.state.next_run_at_ms.filter(|_| stored.claim.is_none())?;
    let set_at = stored.changed_at();
    let by = setback(set_at, now)?;
    let timetable = Timetable::new(&job.schedule, &job.id).ok()?;
    let slot = match (&timetable, &job.schedule) {
        // A first run that was asked for at a later date keeps that date.
        (Timetable::Every { interval, anchor }, _) if *anchor <= set_at => now + *interval,
        (_, CronSchedule::Cron(cron)) if by > CORRECTION || !is_fixed_time(&cron.expr) => {
            timetable.after(now).next()?
        }
        _ => return None,
    };
    (slot < due_at).then_some(slot)
}

/// Whether `expr` names times of day, which a small jump does not repeat.
fn is_fixed_time(expr: &str) -> bool {
    let mut time_of_day = expr.split_whitespace().rev().skip(3);
    expr.trim() != "@hourly" && !time_of_day.any(|field| field.contains(['*', '/']))
}
