//! Reports on the ledger's runs.

mod details;
mod list;
mod steps;

use cheliped_admission::{Outcome, Run, RunState};
use cheliped_agents::{Error, Sessions, input};
use cheliped_protocol::wire::{RunRow, RunStanding};
use cheliped_types::{RunKey, RunSource, text};

pub use self::details::run_details;
pub use self::list::{list_calls, list_runs};

const PREVIEW_CHARS: usize = 200;

/// The run whose key is `name`, or else the only one with that id.
pub async fn find_run(sessions: &Sessions, name: &str) -> Result<Run, Error> {
    let read = async |source, id| sessions.store.run(&RunKey::new(source, id)).await;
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

/// How `run` stands, in the wire's words.
pub fn standing(run: &Run) -> RunStanding {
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
    let user = run.request.user();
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
    .agent_id(Some(run.session.agent().to_owned()).filter(|_| !run.session.is_for_users()))
    .tenant(user.map(|user| user.tenant.clone()))
    .user(user.map(|user| user.id.clone()))
    .parent(run.request.parent.as_ref().map(|parent| parent.request.key.to_string()))
}
