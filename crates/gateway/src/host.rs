//! What a turn in this process may ask of the gateway.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Attempt, LedgerError};
use cheliped_delivery::Progress;
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_types::{ApprovalRequest, Attachment, Message, ModelRef, ToolCall, TurnEvent, Usage};
use cheliped_worker::{
    Allowance, Approval, Host, HostError, Notifier, OutputFile, ToolError, ToolOutput, ToolSpec,
    Turn,
};

use crate::agents::Agent;
use crate::beats::HEARTBEAT;
use crate::budget::Tab;
use crate::core::Shared;
use crate::tasks::{STARTED, Spawn};
use crate::tools::{self, Calling};
use crate::{approvals, notices};

pub(crate) struct LocalHost<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) calling: Calling<'a>,
    pub(crate) tab: Tab<'a>,
    /// Where the streamed text is previewed, if anywhere.
    pub(crate) preview: Option<&'a Progress>,
}

impl<'a> LocalHost<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        attempt: &'a Attempt,
        agent: &'a Agent,
        turn: &'a Turn,
    ) -> Self {
        let Turn { spec, principal, .. } = turn;
        let tab = shared.meter.tab(&attempt.lease(), &agent.id, spec.job.as_deref());
        Self {
            shared,
            calling: Calling { attempt, agent, spec, principal, said: Default::default() },
            tab,
            preview: None,
        }
    }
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
        let attempt = self.calling.attempt;
        let read = || self.shared.store.transcript(&attempt.run().session, range.clone());
        let entries = attempt.patiently(read).await.map_err(host_error)?.into_iter();
        let run = attempt.run();
        let principal = self.calling.principal;
        // A store of format 1 may hold a guest's open run in the owner's own session.
        let is_misplaced = run.request.requester.principal.is_none()
            && !principal.is_owner()
            && self.shared.agents.is_main(&run.session);
        let entries =
            entries.filter(|entry| !is_misplaced || entry.run.as_ref() == Some(run.key()));
        Ok(entries.filter_map(|entry| entry.as_seen_by(principal, run.key())).collect())
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        self.calling.attempt.record(messages).await.map_err(host_error)
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        self.calling.attempt.has_steering().await.map_err(host_error)
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        self.calling.attempt.take_steering().await.map_err(host_error)
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError> {
        self.calling.attempt.patiently(|| self.shared.store.blob(key)).await.map_err(host_error)
    }

    async fn put_file(&self, file: &OutputFile) -> Result<Attachment, HostError> {
        let run = self.calling.attempt.run().key();
        self.calling.attempt.patiently(|| self.shared.put_file(run, file)).await.map_err(host_error)
    }

    fn tools(&self) -> &[ToolSpec] {
        let is_beat = self.calling.attempt.run().key().source() == HEARTBEAT;
        if is_beat { &self.shared.beat_tools } else { &self.shared.tools }
    }

    async fn call_tool(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        tools::call(&*self.shared.core().await?, &self.calling, call).await
    }

    async fn start_task(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        let run = Spawn::call(&self.calling, call)?
            .start(&*self.shared.core().await?, &self.calling)
            .await?;
        Ok(format!(
            "{STARTED}, as {}. Do not wait or repeat it: its result comes as a new turn.",
            run.session
        )
        .into())
    }

    async fn approval(&self, request: &ApprovalRequest) -> Result<Approval, HostError> {
        let attempt = self.calling.attempt;
        attempt
            .patiently(|| approvals::ask(self.shared, attempt, self.calling.principal, request))
            .await
            .map_err(host_error)
    }

    fn notifier(&self) -> Notifier {
        notices::notifier(self.shared, self.calling.attempt.run(), self.calling.principal)
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        let Calling { attempt, agent, .. } = self.calling;
        let entry = attempt.current_entry().await.map_err(host_error)?;
        Ok(agent.models(&attempt.run().request.spec, entry.as_ref()))
    }

    async fn reserve(&self, estimate: &cheliped_worker::Estimate) -> Result<Allowance, HostError> {
        self.calling.attempt.patiently(|| self.tab.reserve(estimate)).await.map_err(host_error)
    }

    async fn settle(&self, call: u32, used: Usage) -> Result<(), HostError> {
        let settle = || self.tab.settle(call, used, || self.shared.metrics.used(used));
        self.calling.attempt.patiently(settle).await.map_err(host_error)
    }

    fn emit(&self, event: TurnEvent) {
        self.shared.metrics.progress(&event);
        match (self.preview, &event) {
            (Some(preview), TurnEvent::ResponseStarted) => preview.restart(),
            (Some(preview), TurnEvent::ToolStarted(call)) if call.name == "message" => {
                preview.restart()
            }
            (Some(preview), TurnEvent::Text(text)) => preview.push(text),
            _ => {}
        }
        self.shared.live.progress(self.calling.attempt.run(), event);
    }
}
