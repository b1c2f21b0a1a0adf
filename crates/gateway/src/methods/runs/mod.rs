//! `runs.list`, `runs.get` and `runs.abort`.

mod steps;

use std::cmp::Reverse;

use cheliped_admission::{AbortReason, Draft, Outcome, Run, RunQuery, RunState};
use cheliped_protocol::wire::{
    Aborted, Error, RunDetails, RunRow, RunStanding, RunsAbortParams, RunsGetParams, RunsList,
    RunsListParams,
};
use cheliped_types::{RunKey, text};

use super::input::{self, given};
use super::{Handler, abort, store_failed};
use crate::caller::Caller;
use crate::core::Core;

/// The sources of the runs that the gateway starts.
pub(crate) const SOURCES: [&str; 11] = [
    "chat",
    "agent",
    "channel",
    "cron",
    "heartbeat",
    "task",
    "announce",
    "compact",
    "flush",
    "said",
    "erase",
];
const MAX_LISTED: usize = 1000;
/// Ended runs are searched in pages of this many, and no further back than [`MAX_PAGES`].
const PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const PREVIEW_CHARS: usize = 200;

impl Handler for RunsListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<RunsList, Error> {
        let limit = self.limit.unwrap_or(50);
        if !(1..=MAX_LISTED).contains(&limit) {
            return Err(Error::invalid(format!("limit must be from 1 to {MAX_LISTED}")));
        }
        let source = given(&self.source);
        if let Some(unknown) = source.filter(|source| !SOURCES.contains(source)) {
            let (unknown, known) = (text::preview(unknown, 64), SOURCES.join(", "));
            return Err(Error::invalid(format!("source: {unknown:?} is not one of {known}")));
        }
        let session = match given(&self.session_key) {
            Some(key) => Some(core.session(key, None).await?.1),
            None => None,
        };
        let list = async |mut query: RunQuery| {
            query.session.clone_from(&session);
            core.store.list_runs(query).await.map_err(store_failed)
        };
        let fits = |run: &&Run| {
            source.is_none_or(|source| source == run.key().source())
                && (self.states.is_empty() || self.states.contains(&standing(run)))
        };

        let mut open = list(RunQuery::open(MAX_LISTED)).await?;
        open.sort_by_key(|run| Reverse((run.accepted_at, run.order)));
        let mut rows: Vec<_> = open.iter().filter(fits).map(row).collect();
        let wants_ended =
            self.states.is_empty() || self.states.iter().any(|it| !RunStanding::OPEN.contains(it));
        let mut next = wants_ended.then(|| RunQuery::ended(PAGE));
        for _ in 0..MAX_PAGES {
            let Some(mut query) = next.take_if(|_| rows.len() <= limit) else { break };
            let page = list(query.clone()).await?;
            for ended in page.iter().filter(fits).map(row) {
                // It may have ended since the open ones were read.
                rows.retain(|seen| seen.ended_at.is_some() || seen.key != ended.key);
                rows.push(ended);
            }
            query.after = page.last().and_then(|run| Some((run.ending()?.at, run.key().clone())));
            next = (page.len() == PAGE).then_some(query);
        }
        let has_more = rows.len() > limit || next.is_some() || open.len() == MAX_LISTED;
        rows.truncate(limit);
        Ok(RunsList::new(core.clock.now(), rows, has_more))
    }
}

impl Handler for RunsGetParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<RunDetails, Error> {
        let run = find(core, &self.run).await?;
        let (steps, truncated) = steps::of(&*core.store, &run).await.map_err(store_failed)?;
        let mut row = row(&run);
        if run.is_open() {
            steps.iter().filter_map(|step| step.usage).for_each(|used| row.usage += used);
        }
        let reply = run.ending().map(|ending| text::preview(&ending.text(), 10 * PREVIEW_CHARS));
        Ok(RunDetails::new(core.clock.now(), row, steps)
            .reply(reply.filter(|reply| !reply.is_empty()))
            .truncated(truncated))
    }
}

impl Handler for RunsAbortParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<Aborted, Error> {
        let run = find(core, &self.run).await?;
        let key = run.key();
        let mark = |draft: &mut Draft| Ok(draft.abort(AbortReason::Rpc, |open| open.key() == key));
        abort::run(core, caller, &run.session, Some(key.id()), mark).await
    }
}

/// The run whose key is `name`, or else the only one with that id.
async fn find(core: &Core, name: &str) -> Result<Run, Error> {
    let read =
        async |source, id| core.store.run(&RunKey::new(source, id)).await.map_err(store_failed);
    if let Some((source, id)) = name.split_once(':')
        && let Some(run) = read(source, id).await?
    {
        return Ok(run);
    }
    let (id, mut found) = (input::name("run", name)?, Vec::new());
    for source in SOURCES {
        found.extend(read(source, id).await?);
    }
    if found.len() > 1 {
        let keys: Vec<_> = found.iter().map(|run| run.key().as_str()).collect();
        return Err(Error::invalid(format!(
            "several runs have this id; give one of {}",
            keys.join(", ")
        )));
    }
    found.pop().ok_or_else(|| {
        Error::invalid(format!(
            "there is no run {:?}, or it is no longer kept",
            text::preview(id, 80)
        ))
    })
}

pub(crate) fn standing(run: &Run) -> RunStanding {
    match &run.state {
        RunState::Running { .. } => RunStanding::Running,
        RunState::Parked { .. } => RunStanding::Parked,
        RunState::Merged { .. } => RunStanding::Merged,
        RunState::Ended(ending) => match ending.outcome {
            Outcome::Ok => RunStanding::Ok,
            Outcome::Aborted(_) => RunStanding::Aborted,
            Outcome::Timeout => RunStanding::Timeout,
            Outcome::Dropped => RunStanding::Dropped,
            _ => RunStanding::Error,
        },
        _ => RunStanding::Queued,
    }
}

fn row(run: &Run) -> RunRow {
    let (key, ending) = (run.key(), run.ending());
    let merged_into = match &run.state {
        RunState::Merged { into, .. } => Some(into),
        _ => ending.and_then(|ending| ending.merged_into.as_ref()),
    };
    let error = ending.and_then(|ending| match ending.outcome {
        Outcome::Aborted(reason) => Some(format!("aborted ({reason})")),
        ref other => other.problem(),
    });
    RunRow::new(
        key.as_str(),
        key.source(),
        run.session.wire_name(),
        standing(run),
        text::preview(&run.request.input.text, PREVIEW_CHARS),
        run.accepted_at,
        ending.map(|ending| ending.usage).unwrap_or_default(),
    )
    .started_at(run.started_at)
    .ended_at(ending.map(|ending| ending.at))
    .attempts(run.token)
    .model(ending.and_then(|ending| ending.model.as_ref()).map(ToString::to_string))
    .error(error)
    .merged_into(merged_into.map(ToString::to_string))
}
