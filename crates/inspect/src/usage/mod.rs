//! `sessions.usage`, counted from the transcripts.

mod tally;

use std::collections::BTreeMap;
use std::ops::Range;

use cheliped_agents::input::given;
use cheliped_agents::{Error, Sessions, Settings};
use cheliped_protocol::wire::{
    SessionUsageRow, SessionsUsage, SessionsUsageParams, UsageAggregates,
};
use cheliped_sessions::{SessionEntry, SessionKey, SessionQuery, TranscriptEntry};
use cheliped_types::{Principal, Timestamp};
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use self::tally::{Sum, Tally};

const PAGE: usize = 200;

/// The days of a report.
struct Days {
    zone: TimeZone,
    first: Date,
    last: Date,
    times: Range<Timestamp>,
}

impl Days {
    fn of(
        settings: &Settings,
        params: &SessionsUsageParams,
        now: Timestamp,
    ) -> Result<Self, jiff::Error> {
        let zone = match (given(&params.mode), given(&params.time_zone)) {
            (Some("gateway"), _) => settings.config.user_zone(),
            (Some("specific"), Some(name)) => TimeZone::get(name)?,
            _ => TimeZone::UTC,
        };
        let last = given(&params.end_date).map_or(Ok(day(now, &zone)), str::parse)?;
        let first =
            given(&params.start_date).map_or_else(|| last.checked_sub(29.days()), str::parse)?;
        let start = |date: Date| {
            date.to_zoned_datetime(zone.clone())
                .map(|it| Timestamp::from_millis(it.timestamp().as_millisecond()))
        };
        Ok(Self { times: start(first)?..start(last.tomorrow()?)?, zone, first, last })
    }
}

fn day(at: Timestamp, zone: &TimeZone) -> Date {
    zone.to_datetime(jiff::Timestamp::from_millisecond(at.as_millis()).unwrap_or_default()).date()
}

/// Answers `sessions.usage`.
pub async fn usage(
    settings: &Settings,
    sessions: &Sessions,
    params: SessionsUsageParams,
) -> Result<SessionsUsage, Error> {
    let now = sessions.now();
    let days = Days::of(settings, &params, now)
        .map_err(|error| Error::invalid(format!("invalid sessions.usage params: {error}")))?;
    let (mut all, mut rows, mut count) = (Tally::default(), Vec::new(), 0_usize);
    let (mut agents, mut channels) =
        (BTreeMap::<String, Sum>::new(), BTreeMap::<String, Sum>::new());
    let mut tenants = BTreeMap::<String, Sum>::new();
    for (key, entry) in candidates(settings, sessions, &params, &days).await? {
        let mut own = Tally::default();
        for_each_entry(sessions, &key, &days, |entry| {
            let date = day(entry.at, &days.zone);
            own.add(entry, date);
            all.add(entry, date);
        })
        .await?;
        if own.is_empty() {
            continue;
        }
        count += 1;
        if let Some(user) = entry.principal.as_ref().and_then(Principal::user) {
            *tenants.entry(user.tenant.clone()).or_default() += own.sum;
        }
        let channel = key.channel().map(str::to_owned).or(entry.route.map(|route| route.channel));
        *agents.entry(key.agent().into()).or_default() += own.sum;
        channel.iter().for_each(|channel| *channels.entry(channel.clone()).or_default() += own.sum);
        if rows.len() < params.limit.unwrap_or(50).min(1000) {
            let row = SessionUsageRow::new(
                key.wire_name(),
                entry.session_id,
                key.agent(),
                entry.updated_at,
                own.of_session(),
            );
            rows.push(row.label(entry.label).channel(channel));
        }
    }
    let by_agent = Vec::from_iter(agents.into_iter().map(|(id, sum)| sum.share().agent_id(id)));
    let by_channel = Vec::from_iter(channels.into_iter().map(|(id, sum)| sum.share().channel(id)));
    let aggregates = UsageAggregates::new(
        count,
        all.messages,
        all.tools(),
        all.models(),
        all.providers(),
        by_agent,
        by_channel,
        all.days(),
        all.days(),
    )
    .by_tenant(Vec::from_iter(tenants.into_iter().map(|(id, sum)| sum.share().tenant(id))));
    Ok(SessionsUsage::new(
        now,
        days.first.to_string(),
        days.last.to_string(),
        rows,
        all.sum.totals(),
        aggregates,
    ))
}

/// The sessions that may have messages in `days`, the latest first.
async fn candidates(
    settings: &Settings,
    sessions: &Sessions,
    params: &SessionsUsageParams,
    days: &Days,
) -> Result<Vec<(SessionKey, SessionEntry)>, Error> {
    let agent = given(&params.agent_id);
    if let Some(key) = given(&params.key) {
        let (_, key) = sessions.find(key, agent).await?;
        return Ok(Vec::from_iter(sessions.entry(&key).await?.map(|entry| (key, entry))));
    }
    // In one read, since the order changes with every turn.
    let mut query = SessionQuery::first(i32::MAX as usize);
    query.agent =
        agent.map(|id| settings.roster.get(id)).transpose()?.map(|agent| agent.id.to_string());
    query.updated_since = Some(days.times.start);
    Ok(sessions.store.list_sessions(query).await?.sessions)
}

/// Reads from the end, and so only as far back as the report goes.
async fn for_each_entry(
    sessions: &Sessions,
    key: &SessionKey,
    days: &Days,
    mut count: impl FnMut(&TranscriptEntry),
) -> Result<(), Error> {
    let mut end = sessions.store.session(key).await?.map_or(0, |state| state.value.log.end);
    while end > 0 {
        let start = end.saturating_sub(PAGE as u64);
        let entries = sessions.store.transcript(key, start..end).await?;
        entries.iter().filter(|entry| days.times.contains(&entry.at)).for_each(&mut count);
        end = if entries.first().is_some_and(|first| first.at < days.times.start) {
            0
        } else {
            start
        };
    }
    Ok(())
}
