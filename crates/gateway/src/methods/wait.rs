//! `agent.wait`, and waiting for runs in general.

use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::{Ending, Ledger, Outcome, Run};
use cheliped_agents::{Error, Sessions};
use cheliped_protocol::wire::{AgentWaitParams, AgentWaitResult, RunStatus};
use cheliped_types::{Backoff, RunKey, RunSource};

use super::{AgentMethods, Handle};
use crate::caller::Caller;
use crate::present;

#[async_trait]
impl Handle<AgentWaitParams> for AgentMethods {
    async fn handle(
        &self,
        params: AgentWaitParams,
        caller: &Caller,
    ) -> Result<AgentWaitResult, Error> {
        let result = |status| AgentWaitResult::new(&params.run_id, status);
        let timeout = Duration::from_millis(params.timeout_ms.unwrap_or(30_000));
        let waited = tokio::time::timeout(timeout, async {
            // The request that starts the run may still be on its way.
            let backoff = Backoff::new(Duration::from_millis(25), self.settings.config.ledger.poll);
            let mut retries = 0;
            loop {
                if let Some(run) = find(&self.sessions, &params.run_id).await? {
                    return ended(&self.sessions.ledger, caller, run.key()).await;
                }
                tokio::select! {
                    biased;
                    error = caller.interrupted() => return Err(error),
                    () = tokio::time::sleep(backoff.delay(retries)) => retries += 1,
                }
            }
        });
        let run = match waited.await {
            Ok(ended) => Some(ended?.0),
            Err(_) => find(&self.sessions, &params.run_id).await?,
        };
        let Some(run) = run else { return Ok(result(RunStatus::Timeout)) };
        let Some(ending) = run.ending() else {
            let is_queued_chat = run.is_pending() && run.key().kind() == Some(RunSource::Chat);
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
pub(super) async fn find(sessions: &Sessions, id: &str) -> Result<Option<Run>, Error> {
    let mut found = Vec::new();
    for source in [RunSource::Chat, RunSource::Agent, RunSource::Task, RunSource::Announce] {
        found.extend(sessions.store.run(&RunKey::new(source, id)).await?);
    }
    Ok(found.into_iter().max_by_key(|run| (run.is_open(), run.accepted_at)))
}

/// Waits for the run to end, for as long as both the caller and the gateway are there.
pub(crate) async fn ended(
    ledger: &Ledger,
    caller: &Caller,
    key: &RunKey,
) -> Result<(Run, Ending), Error> {
    cheliped_app::ended(ledger, key, caller.interrupted()).await
}
