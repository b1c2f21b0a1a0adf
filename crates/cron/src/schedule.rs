//! When a schedule is due, and times as people type them. Nothing here reads a clock.
//!
//! Daylight saving is treated as Vixie cron does. A fixed time that the change skips runs right
//! after the gap, and one that it repeats runs on the first pass. An expression with a wildcard or
//! a step in its time of day follows real time.

use std::time::Duration;

use cheliped_protocol::text::{self, preview};
use cheliped_protocol::wire::{CronAt, CronEvery, CronExpression, CronSchedule};
use cheliped_protocol::{ParseError, Timestamp};
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

const TOP_OF_HOUR_STAGGER_MS: u64 = 300_000;
const MAX_EXPRESSION_BYTES: usize = 512;
const MAX_PAST: Duration = Duration::from_secs(60);
const MAX_AHEAD: Duration = Duration::from_hours(24 * 3653);

/// Why a schedule cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// A time or a duration cannot be read.
    #[error(transparent)]
    Unreadable(#[from] ParseError),
    /// The cron expression is malformed.
    #[error("invalid cron expression {expr:?}: {cause}")]
    #[non_exhaustive]
    Expression {
        /// The expression.
        expr: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The time zone is not in the database.
    #[error("unknown time zone {0:?}; use an IANA name such as Europe/Paris")]
    Zone(String),
    /// The cron expression matches no date to come.
    #[error("the cron expression {0:?} matches no date to come, so the job would never run")]
    Never(String),
    /// The time is more than a minute ago.
    #[error("{0} is in the past")]
    Past(String),
    /// A time or a span is out of range, as the text says.
    #[error("{0}")]
    Range(&'static str),
}

/// The next `count` times after `after` at which the job `job_id` is due, or as many as there are.
/// The id decides its share of a stagger window.
pub fn upcoming(
    schedule: &CronSchedule,
    job_id: &str,
    after: Timestamp,
    count: usize,
) -> Result<Vec<Timestamp>, ScheduleError> {
    Ok(Timetable::new(schedule, job_id)?.after(after).take(count).collect())
}

/// Reads a duration such as `20m`, `1h30m` or `2d`. A bare number is refused.
pub fn parse_duration(text: &str) -> Result<Duration, ScheduleError> {
    if !text.contains(char::is_alphabetic) {
        return Err(ParseError::new(text, "a duration with a unit, such as 20m or 1h30m").into());
    }
    Ok(text::duration(text, Duration::ZERO)?)
}

/// Reads a time: a duration from `now` (`20m`, `+1h30m`, `in 2d`), a date and time
/// (`2027-01-05 09:00`, or ISO 8601), a date, or a time of day (`09:00`), which is the next one.
///
/// Without an offset it is in `zone`, or in UTC if there is none. A local time that comes twice is
/// the earlier one, and one that is skipped moves ahead by the length of the gap.
pub fn parse_time(
    text: &str,
    zone: Option<&str>,
    now: Timestamp,
) -> Result<Timestamp, ScheduleError> {
    let zone = zone.map_or(Ok(TimeZone::UTC), named_zone)?;
    let text = text.trim();
    let span = text.strip_prefix('+').or_else(|| text.strip_prefix("in ")).unwrap_or(text);
    let expected = "a time such as 20m, 09:00, 2027-01-05 09:00 or 2027-01-05T09:00:00Z";
    (parse_duration(span).ok().map(|span| now + span))
        .or_else(|| absolute(text, &zone))
        .or_else(|| time_of_day(text, &zone, now))
        .ok_or_else(|| ParseError::new(text, expected).into())
}

/// Reads a schedule: a cron expression (`0 9 * * MON-FRI`, `@daily`), an interval (`every 1h30m`),
/// or a time as [`parse_time`] takes it.
pub fn parse_schedule(
    text: &str,
    zone: Option<&str>,
    now: Timestamp,
) -> Result<CronSchedule, ScheduleError> {
    let text = text.trim();
    if let Some(interval) = text.strip_prefix("every ") {
        return Ok(every(parse_duration(interval)?));
    }
    if text.starts_with('@') || text.contains('*') || text.split_whitespace().count() >= 5 {
        let schedule = CronExpression::new(text).tz(zone.map(str::to_owned)).into();
        return Timetable::new(&schedule, "").map(|_| schedule);
    }
    parse_time(text, zone, now).map(at)
}

/// The schedule with one run, at `time`.
pub fn at(time: Timestamp) -> CronSchedule {
    CronAt::new(format!("{:.3}", instant(time))).into()
}

/// The schedule with a run after each `interval`.
pub fn every(interval: Duration) -> CronSchedule {
    CronEvery::new(u64::try_from(interval.as_millis()).unwrap_or(u64::MAX)).into()
}

/// Writes `time` as `Tue 2027-01-05 09:00:00 CET`, in `zone` or else the host's.
pub fn local_time(time: Timestamp, zone: Option<&str>) -> Result<String, ScheduleError> {
    let local = instant(time).to_zoned_datetime(zone_or_host(zone)?);
    Ok(local.strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string())
}

/// The name of the host's time zone, if it has one.
pub(crate) fn host_zone() -> Option<String> {
    TimeZone::system().iana_name().map(str::to_owned)
}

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
        other => other,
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
            _ => Err(ScheduleError::Range("this kind of schedule is not supported")),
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

fn read_at(once: &CronAt) -> Result<Timestamp, ScheduleError> {
    let expected = "an ISO 8601 time such as 2027-01-05T09:00:00Z";
    Ok(absolute(once.at.trim(), &TimeZone::UTC)
        .ok_or_else(|| ParseError::new(&once.at, expected))?)
}

fn absolute(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    // Shorter numbers are dates.
    let epoch =
        || jiff::Timestamp::from_millisecond(text.parse().ok().filter(|_| text.len() > 11)?).ok();
    text.parse().ok().or_else(epoch).or_else(local).map(millis)
}

fn time_of_day(text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let time = Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text)).ok()?;
    let today = zone.to_datetime(instant(now)).date();
    [today, today.tomorrow().ok()?]
        .into_iter()
        .filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok().map(millis))
        .find(|&time| time > now)
}

fn named_zone(name: &str) -> Result<TimeZone, ScheduleError> {
    TimeZone::get(name.trim()).map_err(|_| ScheduleError::Zone(preview(name, 80)))
}

fn zone_or_host(name: Option<&str>) -> Result<TimeZone, ScheduleError> {
    name.map_or_else(|| Ok(TimeZone::system()), named_zone)
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time.as_millis()).unwrap_or(jiff::Timestamp::MAX)
}

fn millis(time: jiff::Timestamp) -> Timestamp {
    Timestamp::from_millis(time.as_millisecond())
}
