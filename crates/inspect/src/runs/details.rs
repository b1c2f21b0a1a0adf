//! `runs.get`.

use cheliped_admission::Run;
use cheliped_agents::{Error, Sessions};
use cheliped_protocol::wire::{OutboxRow, RunDetails, RunPause, RunRow, RunsGetParams};
use cheliped_sessions::SessionQuery;
use cheliped_types::{RunKey, RunSource, text};

use super::{PREVIEW_CHARS, find_run, row, steps};
use crate::outbox;

const MAX_CHILDREN: usize = 200;

/// Answers `runs.get`.
pub async fn run_details(sessions: &Sessions, params: RunsGetParams) -> Result<RunDetails, Error> {
    let (run, now) = (find_run(sessions, &params.run).await?, sessions.now());
    let (steps, truncated) = steps::of(&*sessions.store, &run).await?;
    let mut row = row(&run);
    if run.is_open() {
        steps.iter().filter_map(|step| step.usage).for_each(|used| row.usage += used);
    }
    let reply = run.ending().map(|ending| text::preview(&ending.text(), 10 * PREVIEW_CHARS));
    let pauses = run.pauses.iter().copied().chain(run.current_pause(now));
    let pauses = pauses.map(|pause| RunPause::new(pause.cause.as_str(), pause.from, pause.until));
    Ok(RunDetails::new(now, row, steps)
        .reply(reply.filter(|reply| !reply.is_empty()))
        .truncated(truncated)
        .pauses(Vec::from_iter(pauses))
        .deliveries(deliveries(sessions, &run).await?)
        .children(children(sessions, &run).await?))
}

async fn deliveries(sessions: &Sessions, run: &Run) -> Result<Vec<OutboxRow>, Error> {
    let mut rows = Vec::new();
    while let Some(found) = sessions.store.delivery(&run.request.delivery_key(rows.len())).await? {
        rows.push(outbox::row(found.value));
    }
    Ok(rows)
}

async fn children(sessions: &Sessions, run: &Run) -> Result<Vec<RunRow>, Error> {
    let mut query = SessionQuery::first(MAX_CHILDREN);
    (query.spawned_by, query.updated_since) = (Some(run.home().clone()), Some(run.accepted_at));
    let mut rows = Vec::new();
    for (session, _) in sessions.store.list_sessions(query).await?.sessions {
        // A sub-agent's session is named after its run.
        let id = session.rest().rsplit(':').next().unwrap_or_default();
        let child = sessions.store.run(&RunKey::new(RunSource::Task, id)).await?.as_ref().map(row);
        rows.extend(child.filter(|child| child.parent.as_deref() == Some(run.key().as_str())));
    }
    rows.sort_by_key(|row| row.accepted_at);
    Ok(rows)
}
