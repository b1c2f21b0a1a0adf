//! The slots of a schedule.

use std::time::Duration;

use cheliped_types::Timestamp;
use cheliped_types::text::preview;
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

use super::{ScheduleError, at, instant, millis, read_at, zone_or_host};
use crate::{CronExpression, CronSchedule};

const TOP_OF_HOUR_STAGGER_MS: u64 = 300_000;
const MAX_EXPRESSION_BYTES: usize = 512;
const MAX_PAST: Duration = Duration::from_secs(60);
const MAX_AHEAD: Duration = Duration::from_hours(24 * 3653);

/// Checks a schedule that is being set at `now`, and spells out its defaults.
pub(crate) fn complete(
    schedule: CronSchedule,
    default_zone: Option<&str>,
    now: Timestamp,
) -> Result<CronSchedule, ScheduleError> {
    Ok(match schedule {
        CronSchedule::At(once) => at(read_at(&once)?),
        CronSchedule::Every(every) => {
            let anchor = every.anchor_ms.unwrap_or(now);
            if anchor < Timestamp::default() || anchor > now + MAX_AHEAD {
                return Err(ScheduleError::Range("anchorMs must be from 1970 to ten years ahead"));
            }
            every.anchor_ms(anchor).into()
        }
        CronSchedule::Cron(mut cron) => {
            cron.expr = cron.expr.trim().to_owned();
            let zone = cron.tz.as_deref().map(str::trim).filter(|zone| !zone.is_empty());
            cron.tz = zone.or(default_zone).map(str::to_owned);
            cron.stagger_ms = stagger_ms(&cron);
            cron.into()
        }
    })
}

/// A schedule that has been read, for one job.
#[derive(Debug)]
pub(crate) enum Timetable {
    Once(Timestamp),
    Every { interval: Duration, anchor: Timestamp },
    Calendar { cron: Box<Cron>, zone: TimeZone, offset: Duration },
}

impl Timetable {
    pub(crate) fn new(schedule: &CronSchedule, job_id: &str) -> Result<Self, ScheduleError> {
        match schedule {
            CronSchedule::At(once) => read_at(once).map(Self::Once),
            CronSchedule::Every(every) => {
                let interval = Duration::from_millis(every.every_ms);
                if interval.is_zero() || interval > MAX_AHEAD {
                    return Err(ScheduleError::Range("everyMs must be from 1 ms to ten years"));
                }
                Ok(Self::Every { interval, anchor: every.anchor_ms.unwrap_or_default() })
            }
            CronSchedule::Cron(cron) => Ok(Self::Calendar {
                cron: Box::new(expression(&cron.expr)?),
                zone: zone_or_host(cron.tz.as_deref())?,
                offset: stagger_offset(job_id, stagger_ms(cron).unwrap_or(0))?,
            }),
        }
    }

    /// The first slot of a schedule that comes into force at `now`.
    pub(crate) fn first(&self, now: Timestamp) -> Result<Timestamp, ScheduleError> {
        match *self {
            Self::Once(time) if time + MAX_PAST < now => {
                Err(ScheduleError::Past(instant(time).to_string()))
            }
            Self::Once(time) if time > now + MAX_AHEAD => {
                Err(ScheduleError::Range("the time is more than ten years ahead"))
            }
            Self::Once(time) => Ok(time),
            _ => self.require_next(now),
        }
    }

    /// As [`next`](Self::next), for a schedule that should have no end.
    pub(crate) fn require_next(&self, after: Timestamp) -> Result<Timestamp, ScheduleError> {
        self.next(after).ok_or_else(|| match self {
            Self::Calendar { cron, .. } => ScheduleError::Never(cron.as_str().to_owned()),
            _ => ScheduleError::Range("the schedule has no further run"),
        })
    }

    /// The slots that are later than `time`.
    pub(crate) fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next(time), |&time| self.next(time))
    }

    fn next(&self, after: Timestamp) -> Option<Timestamp> {
        let next = match self {
            Self::Once(time) => *time,
            Self::Every { anchor, .. } if after < *anchor => *anchor,
            Self::Every { interval, anchor } => {
                let into =
                    after.millis_since(*anchor) % u64::try_from(interval.as_millis()).ok()?;
                after - Duration::from_millis(into) + *interval
            }
            Self::Calendar { cron, zone, offset } => {
                let second = (after - *offset).as_millis().div_euclid(1000);
                let from =
                    jiff::Timestamp::from_second(second).ok()?.to_zoned_datetime(zone.clone());
                millis(cron.find_next_occurrence(&from, false).ok()?.timestamp()) + *offset
            }
        };
        (next > after).then_some(next)
    }
}

fn expression(expr: &str) -> Result<Cron, ScheduleError> {
    let invalid = |cause: String| ScheduleError::Expression { expr: preview(expr, 80), cause };
    if expr.len() > MAX_EXPRESSION_BYTES {
        return Err(invalid(format!("it is longer than {MAX_EXPRESSION_BYTES} bytes")));
    }
    if !expr.starts_with('@') && !matches!(expr.split_whitespace().count(), 5..=7) {
        return Err(invalid("it needs five fields: minute, hour, day, month and weekday".into()));
    }
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Optional)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(expr).map_err(|error| match error {
        CronError::InvalidPattern(cause)
        | CronError::IllegalCharacters(cause)
        | CronError::ComponentError(cause) => invalid(cause),
        other => invalid(other.to_string()),
    })
}

fn stagger_ms(cron: &CronExpression) -> Option<u64> {
    let fields: Vec<_> = cron.expr.split_whitespace().collect();
    let is_top_of_hour = match fields.as_slice() {
        ["0", hour, _, _, _] | ["0", "0", hour, _, _, _] => hour.starts_with('*'),
        _ => false,
    };
    cron.stagger_ms.or(is_top_of_hour.then_some(TOP_OF_HOUR_STAGGER_MS))
}

fn stagger_offset(job_id: &str, window_ms: u64) -> Result<Duration, ScheduleError> {
    if Duration::from_millis(window_ms) > MAX_AHEAD {
        return Err(ScheduleError::Range("staggerMs must be ten years at most"));
    }
    let hash = Sha256::digest(job_id).first_chunk().copied().map_or(0, u32::from_be_bytes);
    Ok(Duration::from_millis(u64::from(hash).checked_rem(window_ms).unwrap_or(0)))
}
