//! Joins the ledger to the worker.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Attempt, Executor, LedgerError, Run, Visibility};
use cheliped_protocol::wire::ChangeReason;
use cheliped_protocol::{
    Failure, FailureKind, Message, RunKey, TurnEvent, TurnOutcome, TurnStatus,
};
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_store::StoreError;
use cheliped_worker::{Host, HostError, Turn};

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
        let (mut spec, entry) = (run.request.spec.clone(), session.entry.as_ref());
        spec.model = spec.model.or_else(|| agent.model(entry));
        spec.thinking = spec
            .thinking
            .or_else(|| Some(agent.thinking(entry, spec.model.as_ref(), &self.worker)));
        spec.workspace = spec.workspace.or_else(|| agent.workspace.clone());

        self.live.started(run);
        if run.request.visibility != Visibility::Internal {
            self.session_changed(&run.session, ChangeReason::RunStarted);
        }
        let turn = Turn::new(run.key().clone(), run.session.clone(), session.log, spec);
        let host = LocalHost { shared: self, attempt };
        self.worker.run(&turn, &host, attempt.cancellation()).await.map_err(|error| match error {
            HostError::Fenced => LedgerError::Fenced,
            other => StoreError::Unavailable(other.into()).into(),
        })
    }

    fn ended(&self, run: &Run) {
        self.live.ended(run);
        if run.started_at.is_none() {
            // Its input never reached the transcript, so nothing refers to its files.
            uploads::discard_later(&self.store, &run.request.input.attachments);
        } else if run.request.visibility != Visibility::Internal {
            self.session_changed(&run.session, ChangeReason::RunEnded);
        }
    }

    fn released(&self, run: &RunKey) {
        self.live.released(run);
    }
}

struct LocalHost<'a> {
    shared: &'a Shared,
    attempt: &'a Attempt,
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
        self.attempt.read(read).await.map_err(host_error)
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
        self.attempt.read(|| self.shared.store.blob(key)).await.map_err(host_error)
    }

    fn emit(&self, event: TurnEvent) {
        self.shared.live.progress(self.attempt.run(), event);
    }
}
