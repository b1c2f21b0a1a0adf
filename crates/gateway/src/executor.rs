//! Joins the ledger to the worker.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Attempt, Executor, LedgerError, Outcome, Run, Visibility};
use cheliped_protocol::wire::ChangeReason;
use cheliped_protocol::{
    Failure, FailureKind, Message, ModelRef, RunKey, TurnEvent, TurnOutcome, TurnStatus, Usage,
};
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_store::StoreError;
use cheliped_worker::{Allowance, Host, HostError, Turn};

use crate::agents::Agent;
use crate::budget::Tab;
use crate::core::Shared;
use crate::methods::uploads;

#[async_trait]
impl Executor for Shared {
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
        let (run, session) = (attempt.run(), attempt.session());
        let Ok(agent) = self.agents.get(run.session.agent()) else {
            let why = format!("The agent {} is no longer configured.", run.session.agent());
            return Ok(TurnOutcome::new(TurnStatus::Failed(Failure::new(
                FailureKind::Unknown,
                why,
            ))));
        };
        let spec = agent.spec(&run.request.spec, session.entry.as_ref());
        let tab = self.meter.tab(&attempt.lease(), &agent.id, spec.job.as_deref());

        self.live.started(run);
        if run.request.visibility != Visibility::Internal {
            self.session_changed(&run.session, ChangeReason::RunStarted);
        }
        let turn = Turn::new(run.key().clone(), run.session.clone(), session.log, spec)
            .resumed(run.token > 1)
            .timeout_ms(run.request.timeout_ms);
        let host = LocalHost { shared: self, attempt, agent, tab };
        self.worker.run(&turn, &host, attempt.cancellation()).await.map_err(|error| match error {
            HostError::Fenced => LedgerError::Fenced,
            other => StoreError::Unavailable(other.into()).into(),
        })
    }

    fn ended(&self, run: &Run) {
        self.live.ended(run);
        let (request, started) = (&run.request, run.started_at.is_some());
        if !started || request.visibility != Visibility::Full {
            // No later turn will see its input, so nothing needs its files.
            uploads::discard_later(&self.store, &request.input.attachments);
        }
        if started && request.visibility != Visibility::Internal {
            self.session_changed(&run.session, ChangeReason::RunEnded);
        }
        let answered = run.ending().filter(|ending| {
            started && ending.outcome == Outcome::Ok && request.visibility == Visibility::Full
        });
        if let Some(telling) = answered.and_then(|ending| {
            self.worker.accepted(&run.session, run.key(), &request.input.text, &ending.text())
        }) {
            tokio::spawn(telling);
        }
    }

    fn released(&self, run: &RunKey) {
        self.live.released(run);
    }
}

struct LocalHost<'a> {
    shared: &'a Shared,
    attempt: &'a Attempt,
    agent: &'a Agent,
    tab: Tab<'a>,
}

fn host_error(error: LedgerError) -> HostError {
    match error {
        LedgerError::Fenced => HostError::Fenced,
        other => HostError::Unavailable(other.into()),
    }
}

#[async_trait]
impl Host for LocalHost<'_> {
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError> {
        let read = || self.shared.store.transcript(&self.attempt.run().session, range.clone());
        self.attempt.patiently(read).await.map_err(host_error)
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        self.attempt.record(messages).await.map_err(host_error)
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        self.attempt.has_steering().await.map_err(host_error)
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        self.attempt.take_steering().await.map_err(host_error)
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError> {
        self.attempt.patiently(|| self.shared.store.blob(key)).await.map_err(host_error)
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        let entry = self.attempt.current_entry().await.map_err(host_error)?;
        Ok(self.agent.models(&self.attempt.run().request.spec, entry.as_ref()))
    }

    async fn reserve(&self, most: Usage) -> Result<Allowance, HostError> {
        self.attempt.patiently(|| self.tab.reserve(most)).await.map_err(host_error)
    }

    async fn settle(&self, used: Usage) -> Result<(), HostError> {
        self.tab.count(used);
        self.attempt.patiently(|| self.tab.settle(used)).await.map_err(host_error)
    }

    fn emit(&self, event: TurnEvent) {
        self.shared.live.progress(self.attempt.run(), event);
    }
}
