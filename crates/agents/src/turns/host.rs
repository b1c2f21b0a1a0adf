//! What a turn in this process may ask of the gateway.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Attempt, LedgerError, Run};
use cheliped_budget::{Meter, Reservation};
use cheliped_delivery::Progress;
use cheliped_remote::TurnHosts;
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_types::{
    ApprovalRequest, Attachment, Message, ModelRef, Principal, RunSource, ToolCall, ToolEffect,
    TurnEvent, Usage,
};
use cheliped_worker::{
    Allowance, Approval, Host, HostError, Notifier, OutputFile, ToolError, ToolOutput, ToolSpec,
    Turn, Worker,
};
use tokio::sync::mpsc::UnboundedSender;

use crate::approvals::Approvals;
use crate::events::Event;
use crate::notices::{self, Notice};
use crate::roster::Agent;
use crate::sessions::Sessions;
use crate::tasks::{CallingRun, Spawn};
use crate::tools::{Tools, TurnKind};
use crate::uploads;

/// What the hosts of one configuration's turns are made of, here and for remote workers.
pub(crate) struct Hosts {
    sessions: Arc<Sessions>,
    approvals: Arc<Approvals>,
    meter: Arc<Meter>,
    notices: UnboundedSender<Notice>,
    tools: Tools,
    /// The tools that are offered to an ordinary turn.
    offered: Vec<ToolSpec>,
    offered_to_beats: Vec<ToolSpec>,
}

impl Hosts {
    pub(crate) fn new(
        tools: Tools,
        approvals: Arc<Approvals>,
        meter: Arc<Meter>,
        notices: UnboundedSender<Notice>,
    ) -> Self {
        Self {
            sessions: tools.sessions.clone(),
            offered: tools.specs(TurnKind::Ordinary),
            offered_to_beats: tools.specs(TurnKind::Heartbeat),
            tools,
            approvals,
            meter,
            notices,
        }
    }
}

impl TurnHosts for Hosts {
    fn worker(&self) -> &Worker {
        &self.sessions.settings.worker
    }

    fn host<'a>(
        &'a self,
        attempt: &'a Attempt,
        turn: &'a Turn,
    ) -> Result<Box<dyn Host + 'a>, HostError> {
        let agent = self.sessions.settings.roster.get(turn.session.agent());
        let agent = agent.map_err(|error| HostError::Unavailable(error.into()))?;
        Ok(Box::new(LocalHost::new(self, attempt, agent, turn)))
    }

    fn notifier(&self, run: &Run, principal: &Principal) -> Notifier {
        notices::notifier(&self.notices, run, principal)
    }
}

pub(super) struct LocalHost<'a> {
    pub(super) hosts: &'a Hosts,
    pub(super) calling: CallingRun<'a>,
    pub(super) reservation: Reservation<'a>,
    /// Where the streamed text is previewed, if anywhere.
    pub(super) preview: Option<&'a Progress>,
}

impl<'a> LocalHost<'a> {
    pub(super) fn new(
        hosts: &'a Hosts,
        attempt: &'a Attempt,
        agent: &'a Agent,
        turn: &'a Turn,
    ) -> Self {
        let Turn { spec, principal, .. } = turn;
        let policy = hosts.sessions.settings.budget.clone();
        let reservation =
            hosts.meter.reservation(policy, &attempt.lease(), &agent.id, spec.job.as_deref());
        Self {
            hosts,
            calling: CallingRun { attempt, agent, spec, principal },
            reservation,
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
        let read = || self.hosts.sessions.store.transcript(&attempt.run().session, range.clone());
        let entries = attempt.retrying(read).await.map_err(host_error)?.into_iter();
        let run = attempt.run();
        let principal = self.calling.principal;
        // A store of format 1 may hold a guest's open run in the owner's own session.
        let is_misplaced = run.request.requester.principal.is_none()
            && !principal.is_owner()
            && self.hosts.sessions.settings.roster.is_main(&run.session);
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
        let read = || self.hosts.sessions.store.blob(key);
        self.calling.attempt.retrying(read).await.map_err(host_error)
    }

    async fn put_file(&self, file: &OutputFile) -> Result<Attachment, HostError> {
        let run = self.calling.attempt.run().key();
        let put = || uploads::put_output(&self.hosts.sessions, run, file);
        self.calling.attempt.retrying(put).await.map_err(host_error)
    }

    fn tools(&self) -> &[ToolSpec] {
        let is_beat = self.calling.attempt.run().key().kind() == Some(RunSource::Heartbeat);
        if is_beat { &self.hosts.offered_to_beats } else { &self.hosts.offered }
    }

    async fn call_tool(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        self.hosts.tools.call(&self.calling, call).await
    }

    async fn start_task(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        let task = Spawn::call(&self.calling, call)?;
        let run = task.start(&self.hosts.tools.tasks, &self.calling).await?;
        let text = format!(
            "Started in the background, as {}. Do not wait or repeat it: its result comes as a new turn.",
            run.session
        );
        Ok(ToolOutput::from(text).with_effect(ToolEffect::StartedWork))
    }

    async fn approval(&self, request: &ApprovalRequest) -> Result<Approval, HostError> {
        let attempt = self.calling.attempt;
        let ask = || self.hosts.approvals.ask(attempt, self.calling.principal, request);
        attempt.retrying(ask).await.map_err(host_error)
    }

    fn notifier(&self) -> Notifier {
        self.hosts.notifier(self.calling.attempt.run(), self.calling.principal)
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        let CallingRun { attempt, agent, .. } = self.calling;
        let entry = attempt.current_entry().await.map_err(host_error)?;
        Ok(agent.models(&attempt.run().request.spec, entry.as_ref()))
    }

    async fn reserve(&self, estimate: &cheliped_worker::Estimate) -> Result<Allowance, HostError> {
        let reserve = || self.reservation.reserve(estimate);
        self.calling.attempt.retrying(reserve).await.map_err(host_error)
    }

    async fn settle(&self, call: u32, used: Usage) -> Result<(), HostError> {
        let settle = || {
            self.reservation
                .settle(call, used, || self.hosts.sessions.observer.notify(Event::Used(used)))
        };
        self.calling.attempt.retrying(settle).await.map_err(host_error)
    }

    fn emit(&self, event: TurnEvent) {
        match (self.preview, &event) {
            (Some(preview), TurnEvent::ResponseStarted) => preview.restart(),
            (Some(preview), TurnEvent::ToolStarted(call)) if call.name == "message" => {
                preview.restart()
            }
            (Some(preview), TurnEvent::Text(text)) => preview.push(text),
            _ => {}
        }
        self.hosts.sessions.observer.notify(Event::Progress(self.calling.attempt.run(), event));
    }
}
