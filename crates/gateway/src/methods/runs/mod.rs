//! `runs.list`, `runs.get` and `runs.abort`.

mod steps;

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_admission::{AbortReason, Draft, Outcome, Run, RunQuery, RunState};
use cheliped_agents::input::given;
use cheliped_agents::{Error, Sessions, Tasks, input};
use cheliped_protocol::wire::{
    Aborted, RunDetails, RunRow, RunStanding, RunsAbortParams, RunsGetParams, RunsList,
    RunsListParams,
};
use cheliped_types::{RunKey, RunSource, text};

use super::{Handle, abort};
use crate::caller::Caller;
use crate::present;

const MAX_LISTED: usize = 1000;
/// Ended runs are searched in pages of this many, and no further back than [`MAX_PAGES`].
const PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const PREVIEW_CHARS: usize = 200;

pub(crate) struct RunMethods {
    pub(super) sessions: Arc<Sessions>,
    pub(super) tasks: Arc<Tasks>,
}

#[async_trait]
impl Handle<RunsListParams> for RunMethods {
    async fn handle(&self, params: RunsListParams, _: &Caller) -> Result<RunsList, Error> {
        let limit = params.limit.unwrap_or(50);
        if !(1..=MAX_LISTED).contains(&limit) {
            return Err(Error::invalid(format!("limit must be from 1 to {MAX_LISTED}")));
        }
        let source = given(&params.source).map(str::parse::<RunSource>).transpose();
        let source = source.map_err(|error| Error::invalid(format!("source: {error}")))?;
        let session = match given(&params.session_key) {
            Some(key) => Some(self.sessions.find(key, None).await?.1),
            None => None,
        };
        let list = async |mut query: RunQuery| {
            query.session.clone_from(&session);
            self.sessions.store.list_runs(query).await
        };
        let fits = |run: &&Run| {
            source.is_none_or(|source| Some(source) == run.key().kind())
                && (params.states.is_empty() || params.states.contains(&present::standing(run)))
        };

        let mut open = list(RunQuery::open(MAX_LISTED)).await?;
        open.sort_by_key(|run| Reverse((run.accepted_at, run.order)));
        let mut rows: Vec<_> = open.iter().filter(fits).map(row).collect();
        let wants_ended = params.states.is_empty()
            || params.states.iter().any(|it| !RunStanding::OPEN.contains(it));
        let mut next = wants_ended.then(|| RunQuery::ended(PAGE));
        for _ in 0..MAX_PAGES {
            let Some(mut query) = next.take_if(|_| rows.len() <= limit) else { break };
            let page = list(query.clone()).await?;
            for ended in page.iter().filter(fits).map(row) {
                // The run may have ended since the open ones were read.
                rows.retain(|seen| seen.ended_at.is_some() || seen.key != ended.key);
                rows.push(ended);
            }
            query.after = page.last().and_then(|run| Some((run.ending()?.at, run.key().clone())));
            next = (page.len() == PAGE).then_some(query);
        }
        let has_more = rows.len() > limit || next.is_some() || open.len() == MAX_LISTED;
        rows.truncate(limit);
        Ok(RunsList::new(self.sessions.now(), rows).has_more(has_more))
    }
}

#[async_trait]
impl Handle<RunsGetParams> for RunMethods {
    async fn handle(&self, params: RunsGetParams, _: &Caller) -> Result<RunDetails, Error> {
        let run = find(self, &params.run).await?;
        let (steps, truncated) = steps::of(&*self.sessions.store, &run).await?;
        let mut row = row(&run);
        if run.is_open() {
            steps.iter().filter_map(|step| step.usage).for_each(|used| row.usage += used);
        }
        let reply = run.ending().map(|ending| text::preview(&ending.text(), 10 * PREVIEW_CHARS));
        Ok(RunDetails::new(self.sessions.now(), row, steps)
            .reply(reply.filter(|reply| !reply.is_empty()))
            .truncated(truncated))
    }
}

#[async_trait]
impl Handle<RunsAbortParams> for RunMethods {
    async fn handle(&self, params: RunsAbortParams, caller: &Caller) -> Result<Aborted, Error> {
        let run = find(self, &params.run).await?;
        let key = run.key();
        let mark = |draft: &mut Draft| Ok(draft.abort(AbortReason::Rpc, |open| open.key() == key));
        let aborted =
            self.tasks.abort_with_children(&run.session, &caller.requester, Some(key.id()), mark);
        Ok(abort::aborted(&aborted.await?))
    }
}

/// The run whose key is `name`, or else the only one with that id.
async fn find(methods: &RunMethods, name: &str) -> Result<Run, Error> {
    let read = async |source, id| methods.sessions.store.run(&RunKey::new(source, id)).await;
    if let Some((source, id)) = name.split_once(':')
        && let Some(run) = read(source, id).await?
    {
        return Ok(run);
    }
    let id = input::name("run", name)?;
    let mut found = Vec::new();
    for source in RunSource::ALL {
        found.extend(read(source.as_str(), id).await?);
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

fn row(run: &Run) -> RunRow {
    let key = run.key();
    let ending = run.ending();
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
        present::standing(run),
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
