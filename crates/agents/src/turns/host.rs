//! What a turn in this process may ask of the gateway.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{Attempt, LedgerError, Run};
use cheliped_budget::{Meter, Reservation};
use cheliped_delivery::Progress;
use cheliped_remote::TurnHosts;
use cheliped_sessions::{Log, SessionKey, TranscriptEntry};
use cheliped_types::{
    ApprovalRequest, Attachment, CallKey, CallState, CallStep, Message, ModelRef, Principal,
    RunContext, RunSource, ToolCall, ToolEffect, TurnEvent, Usage,
};
use cheliped_worker::{
    Allowance, Approval, Host, HostError, Notifier, OutputFile, ToolError, ToolOutput, ToolSpec,
    Turn, Worker,
};
use tokio::sync::mpsc::UnboundedSender;

use crate::approvals::Approvals;
use crate::config::Spender;
use crate::error::Error;
use crate::events::Event;
use crate::notices::{self, Notice};
use crate::roster::{Agent, DefinedAgent};
use crate::sessions::Sessions;
use crate::tasks::{CallingRun, Spawn};
use crate::tools::{Tools, TurnKind};
use crate::uploads;

/// What the hosts of one configuration's turns are made of, here and for remote workers.
#[derive(Clone)]
pub(crate) struct Hosts {
    sessions: Arc<Sessions>,
    approvals: Arc<Approvals>,
    meter: Arc<Meter>,
    notices: UnboundedSender<Notice>,
    tools: Arc<Tools>,
    /// The tools that are offered to an ordinary turn.
    offered: Arc<[ToolSpec]>,
    offered_to_beats: Arc<[ToolSpec]>,
    /// Set if these are the hosts of one turn, whose agent the application has defined.
    pub(super) defined: Option<Arc<DefinedAgent>>,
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
            offered: tools.specs(TurnKind::Ordinary).into(),
            offered_to_beats: tools.specs(TurnKind::Heartbeat).into(),
            tools: Arc::new(tools),
            defined: None,
            approvals,
            meter,
            notices,
        }
    }

    /// The hosts for a turn of `principal`, if its agent has yet to be looked up.
    pub(super) async fn look_up(
        &self,
        principal: &Principal,
        context: &RunContext,
    ) -> Result<Option<Arc<Self>>, Error> {
        let Some(user) = principal.user().filter(|_| self.defined.is_none()) else {
            return Ok(None);
        };
        let defined = Box::pin(self.sessions.settings.look_up(user, context)).await?;
        Ok(defined.map(|defined| Arc::new(Self { defined: Some(defined.into()), ..self.clone() })))
    }

    pub(super) fn agent(&self, session: &SessionKey) -> Result<&Agent, Error> {
        match &self.defined {
            Some(defined) => Ok(&defined.agent),
            None => self.sessions.settings.roster.get(session.agent()),
        }
    }
}

#[async_trait]
impl TurnHosts for Hosts {
    async fn for_turn(&self, turn: &Turn) -> Result<Option<Arc<dyn TurnHosts>>, HostError> {
        let hosts = self.look_up(&turn.principal, &turn.spec.context).await;
        Ok(hosts.map_err(|error| HostError::Unavailable(error.into()))?.map(|hosts| hosts as _))
    }

    fn worker(&self) -> &Worker {
        self.defined.as_ref().map_or(&self.sessions.settings.worker, |defined| &defined.worker)
    }

    fn host<'a>(
        &'a self,
        attempt: &'a Attempt,
        turn: &'a Turn,
    ) -> Result<Box<dyn Host + 'a>, HostError> {
        let agent =
            self.agent(&turn.session).map_err(|error| HostError::Unavailable(error.into()))?;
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
    /// What the turn's chat is shown meanwhile, if it has one.
    pub(super) progress: Option<&'a Progress>,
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
        let mut reservation =
            hosts.meter.reservation(policy, &attempt.lease(), &agent.spender, spec.job.as_deref());
        if let Some(user) = principal.user() {
            let caps = hosts.defined.as_ref().map(|it| (it.tenant_caps, it.user_caps));
            let (tenant_caps, user_caps) = caps.unwrap_or_default();
            reservation.add(Spender::User(user.clone()), user_caps);
            reservation.add(Spender::Tenant(user.tenant.clone()), tenant_caps);
        }
        Self {
            hosts,
            calling: CallingRun { attempt, agent, spec, principal },
            reservation,
            progress: None,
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
        let entries = attempt.transcript(range).await.map_err(host_error)?.into_iter();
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

    async fn advance(
        &self,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, HostError> {
        self.calling.attempt.advance(calls, step).await.map_err(host_error)
    }

    fn notifier(&self) -> Notifier {
        self.hosts.notifier(self.calling.attempt.run(), self.calling.principal)
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        let CallingRun { attempt, agent, spec, .. } = self.calling;
        // The turn's tools were chosen for the models that it began with.
        let rules = [&agent.config().tool_rules, &self.hosts.sessions.settings.config.tools.rules];
        if rules.iter().any(|rules| !rules.by_provider.is_empty()) {
            return Ok(spec.model.iter().chain(spec.fallbacks.iter().flatten()).cloned().collect());
        }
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
        self.progress.inspect(|progress| progress.follow(&event));
        self.hosts.sessions.observer.notify(Event::Progress(self.calling.attempt.run(), event));
    }
}
