//! `agent.wait`, and waiting for runs in general.

use std::time::Duration;

use cheliped_admission::{Ending, LedgerError, Outcome, Run};
use cheliped_protocol::wire::{AgentWaitParams, AgentWaitResult, Error, ErrorDetails, RunStatus};
use cheliped_types::{Failure, RunKey};

use super::refusal::{Refusal, store_failed};
use super::{AGENT, CHAT, Handler};
use crate::caller::Caller;
use crate::core::Core;
use crate::present;
use crate::tasks::{ANNOUNCE, TASK};

impl Handler for AgentWaitParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<AgentWaitResult, Error> {
        let result = |status| AgentWaitResult::new(&self.run_id, status);
        let patience = Duration::from_millis(self.timeout_ms.unwrap_or(30_000));
        let waited = tokio::time::timeout(patience, async {
            // The request that starts the run may still be on its way.
            let mut pause = Duration::from_millis(25);
            loop {
                if let Some(run) = find(core, &self.run_id).await? {
                    return ended(core, caller, run.key()).await;
                }
                tokio::select! {
                    biased;
                    error = interrupted(core, caller) => return Err(error),
                    () = tokio::time::sleep(pause) => pause = (2 * pause).min(core.config.ledger.poll),
                }
            }
        });
        let run = match waited.await {
            Ok(ended) => Some(ended?.0),
            Err(_) => find(core, &self.run_id).await?,
        };
        let Some(run) = run else { return Ok(result(RunStatus::Timeout)) };
        let Some(ending) = run.ending() else {
            let is_queued_chat = run.is_pending() && run.key().source() == CHAT;
            return Ok(result(if is_queued_chat {
                RunStatus::Pending
            } else {
                RunStatus::Timeout
            }));
        };
        let status = match ending.outcome {
            Outcome::Ok => RunStatus::Ok,
            Outcome::Timeout => RunStatus::Timeout,
            _ => RunStatus::Error,
        };
        let result = result(status).started_at(run.started_at).ended_at(ending.at);
        Ok(result.error(ending.outcome.problem()).stop_reason(
            present::stop_reason(&ending.outcome)
                .or(ending.cut_by().map(|reason| reason.to_string())),
        ))
    }
}

/// The run that a client knows as `id`. If several sources have one, an open one, else the later.
pub(super) async fn find(core: &Core, id: &str) -> Result<Option<Run>, Error> {
    let mut found = Vec::new();
    for source in [CHAT, AGENT, TASK, ANNOUNCE] {
        found.extend(core.store.run(&RunKey::new(source, id)).await.map_err(store_failed)?);
    }
    Ok(found.into_iter().max_by_key(|run| (run.is_open(), run.accepted_at)))
}

/// Waits for the run to end, for as long as both the caller and the gateway are there.
pub(crate) async fn ended(
    core: &Core,
    caller: &Caller,
    key: &RunKey,
) -> Result<(Run, Ending), Error> {
    let (run, otherwise) = tokio::select! {
        biased;
        run = core.ledger.wait(key) => (run, Error::invalid("the run is no longer kept")),
        // It may have ended in the last moment of the drain.
        error = interrupted(core, caller) => (core.store.run(key).await, error),
    };
    let run = run.map_err(store_failed)?;
    run.and_then(|run| run.ending().cloned().map(|ending| (run, ending))).ok_or(otherwise)
}

pub(super) async fn interrupted(core: &Core, caller: &Caller) -> Error {
    tokio::select! {
        biased;
        () = core.closing.cancelled() => Refusal::from(LedgerError::Draining).into(),
        () = caller.gone.cancelled() => Error::unavailable("the connection is closed"),
    }
}

/// The error that stands for a failed run. Asking again gives the same one.
pub(super) fn failed(run: &Run, failure: &Failure) -> Error {
    let details =
        ErrorDetails::new().run_id(run.key().id().to_owned()).reason(failure.kind.to_string());
    Error::unavailable(&failure.message).retryable(false).with(details)
}
