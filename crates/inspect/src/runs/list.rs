//! `runs.list` and `calls.list`.

use std::cmp::Reverse;

use cheliped_admission::{Run, RunQuery};
use cheliped_agents::input::given;
use cheliped_agents::{Error, Sessions};
use cheliped_protocol::wire::{
    CallsListParams, DeferredCallRow, RunStanding, RunsList, RunsListParams,
};
use cheliped_types::{CallState, RunKey, RunSource, Timestamp, text};

use super::{PREVIEW_CHARS, row, standing};

const MAX_LISTED: usize = 1000;
/// Ended runs are searched in pages of this many, and no further back than [`MAX_PAGES`].
const PAGE: usize = 100;
const MAX_PAGES: usize = 30;

/// Where a page begins. The open runs come before the ended ones.
enum Place {
    /// After this many open runs that fit.
    Open(usize),
    /// After the run with this time of ending and key.
    Ended(Timestamp, RunKey),
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let Some((time, key)) = text.split_once(':') else {
            return text.parse().ok().map(Self::Open);
        };
        let (source, id) = key.split_once(':')?;
        Some(Self::Ended(Timestamp::from_millis(time.parse().ok()?), RunKey::new(source, id)))
    }

    fn text(self) -> String {
        match self {
            Self::Open(count) => count.to_string(),
            Self::Ended(time, key) => format!("{}:{key}", time.as_millis()),
        }
    }
}

/// Answers `runs.list`.
pub async fn list_runs(sessions: &Sessions, params: RunsListParams) -> Result<RunsList, Error> {
    let limit = params.limit.unwrap_or(50);
    if !(1..=MAX_LISTED).contains(&limit) {
        return Err(Error::invalid(format!("limit must be from 1 to {MAX_LISTED}")));
    }
    let source = given(&params.source).map(str::parse::<RunSource>).transpose();
    let source = source.map_err(|error| Error::invalid(format!("source: {error}")))?;
    let place = given(&params.after).map_or(Some(Place::Open(0)), Place::parse);
    let place = place.ok_or_else(|| Error::invalid("after must be the next of a page"))?;
    let session = match given(&params.session_key) {
        Some(key) => Some(sessions.find(key, None).await?.1),
        None => None,
    };
    let list = async |mut query: RunQuery| {
        query.session.clone_from(&session);
        sessions.store.list_runs(query).await
    };
    let fits = |run: &Run| {
        let user = run.request.user();
        source.is_none_or(|source| Some(source) == run.key().kind())
            && (params.states.is_empty() || params.states.contains(&standing(run)))
            && given(&params.agent_id).is_none_or(|id| id == run.session.agent())
            && given(&params.tenant).is_none_or(|id| user.is_some_and(|user| user.tenant == id))
    };
    let page = |rows, next: Option<Place>| {
        RunsList::new(sessions.now(), rows).has_more(next.is_some()).next(next.map(Place::text))
    };

    let (mut rows, mut query, mut is_cut) = (Vec::new(), RunQuery::ended(PAGE), false);
    let mut next = match place {
        Place::Ended(time, key) => {
            query.after = Some((time, key.clone()));
            Place::Ended(time, key)
        }
        Place::Open(skipped) => {
            let mut open = list(RunQuery::open(MAX_LISTED)).await?;
            open.sort_by_cached_key(|run| Reverse((run.accepted_at, run.order, run.key().clone())));
            is_cut = open.len() == MAX_LISTED;
            let mut open = open.iter().filter(|run| fits(run)).skip(skipped);
            rows.extend(open.by_ref().take(limit).map(row));
            let next = Place::Open(skipped + rows.len());
            if open.next().is_some() {
                return Ok(page(rows, Some(next)));
            }
            next
        }
    };
    if !params.states.is_empty() && params.states.iter().all(|it| RunStanding::OPEN.contains(it)) {
        return Ok(page(rows, None).has_more(is_cut));
    }
    for _ in 0..MAX_PAGES {
        let ended = list(query.clone()).await?;
        for run in &ended {
            if fits(run) {
                // The run may have ended since the open ones were read.
                rows.retain(|seen| seen.ended_at.is_some() || seen.key != run.key().as_str());
                if rows.len() == limit {
                    return Ok(page(rows, Some(next)));
                }
                rows.push(row(run));
            }
            let time = run.ending().map_or(run.accepted_at, |ending| ending.at);
            query.after = Some((time, run.key().clone()));
            next = Place::Ended(time, run.key().clone());
        }
        if ended.len() < PAGE {
            return Ok(page(rows, None).has_more(is_cut));
        }
    }
    Ok(page(rows, Some(next)))
}

/// Answers `calls.list`, with the call that expires soonest first.
pub async fn list_calls(
    sessions: &Sessions,
    _: CallsListParams,
) -> Result<Vec<DeferredCallRow>, Error> {
    let open = sessions.store.list_runs(RunQuery::open(MAX_LISTED)).await?;
    let calls = open.iter().flat_map(|run| run.open_calls.iter().map(move |call| (run, call)));
    let mut rows = Vec::from_iter(calls.filter_map(|(run, open)| {
        let CallState::Deferred(deferred, until) = &open.state else { return None };
        let arguments = text::preview(&deferred.call.arguments, 10 * PREVIEW_CHARS);
        let (key, run) = (open.key.as_str(), run.key().as_str());
        Some(DeferredCallRow::new(key, run, &deferred.call.name, arguments, *until))
    }));
    rows.sort_by_key(|row| row.expires_at);
    Ok(rows)
}
