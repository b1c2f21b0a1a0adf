//! When a schedule is due, and times as people type them. Nothing here reads a clock.
//!
//! Daylight saving is treated as Vixie cron does. A fixed time that the change skips runs right
//! after the gap, and one that it repeats runs on the first pass. An expression with a wildcard or
//! a step in its time of day follows real time.

mod timetable;

use std::time::Duration;

use cheliped_types::text::{self, preview};
use cheliped_types::{ParseError, Timestamp};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use crate::{CronAt, CronEvery, CronExpression, CronSchedule};

pub(crate) use self::timetable::{Timetable, complete};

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
