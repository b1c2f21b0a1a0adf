//! The agent loop.

use cheliped_protocol::{
    AssistantMessage, Failure, FailureKind, Message, ReplyPayload, StopReason, Task, ToolCall,
    ToolResult, TurnEvent, TurnOutcome, TurnStatus,
};
use tokio_util::sync::CancellationToken;

use crate::call::{Chain, Shown};
use crate::context::Conversation;
use crate::toolbox::{failed, outcome_unknown};
use crate::{Host, HostError, ToolContext, ToolSpec, Turn, Worker, prompt};

/// How often one model call may be answered with an overflow, and be tried again after compacting.
const MAX_OVERFLOWS: u32 = 3;

/// One attempt at a turn. Compaction, the memory flush and delegation add their own methods.
pub(crate) struct Agent<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) turn: &'a Turn,
    pub(crate) host: &'a dyn Host,
    pub(crate) conversation: Conversation<'a>,
    pub(crate) chain: Chain<'a>,
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) context: ToolContext,
    pub(crate) compactions: u32,
    /// Since the last compaction. It is not stored, so the next turn tries again.
    pub(crate) flush_failed: bool,
}

/// Why a step gave no response.
pub(crate) enum Halt {
    /// With the text so far, if there was any.
    Cancelled(Option<Box<AssistantMessage>>),
    Failed(Failure),
    Host(HostError),
    /// The chain has moved between a model and an outside runtime, so the step starts over.
    Handover,
}

impl Halt {
    pub(crate) fn failed(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(kind, message))
    }
}

impl From<HostError> for Halt {
    fn from(error: HostError) -> Self {
        Self::Host(error)
    }
}

pub(crate) async fn run(
    worker: &Worker,
    turn: &Turn,
    host: &dyn Host,
    cancellation: &CancellationToken,
) -> Result<TurnOutcome, HostError> {
    let (conversation, system) =
        tokio::join!(Conversation::load(turn, host), prompt::system(worker, turn));
    let mut agent = Agent {
        conversation: conversation?,
        chain: Chain::new(worker, turn, host, cancellation),
        tools: if turn.spec.one_shot { Vec::new() } else { worker.tools.specs() },
        context: ToolContext {
            run: turn.run.clone(),
            session: turn.session.clone(),
            workspace: turn.spec.workspace.clone(),
            readable: worker.config.skill_dirs.clone(),
            cancellation: cancellation.clone(),
        },
        compactions: 0,
        flush_failed: false,
        worker,
        turn,
        host,
        system,
    };
    let mut usage = agent.conversation.usage();
    let result = match &turn.spec.task {
        Task::Compact(instructions) => Box::pin(agent.compact_on_request(instructions)).await,
        Task::Flush(_) => Box::pin(agent.flush_after_reset()).await,
        _ => agent.reply().await,
    };
    // The last response is not recorded here, so that it is stored together with the run's ending.
    let (status, last) = match result {
        Ok(response) => (TurnStatus::Completed, Some(response)),
        Err(Halt::Cancelled(partial)) => (TurnStatus::Cancelled, partial.map(|partial| *partial)),
        Err(Halt::Failed(failure)) => (TurnStatus::Failed(failure), None),
        Err(Halt::Handover) => (
            TurnStatus::Failed(Failure::new(
                FailureKind::Format,
                "An outside runtime manages this session's context itself.",
            )),
            None,
        ),
        Err(Halt::Host(error)) => return Err(error),
    };
    usage += agent.chain.usage;
    let reply = Vec::from_iter(last.as_ref().map(|last| ReplyPayload::new(last.text())));
    let outcome = TurnOutcome::new(status)
        .reply(reply)
        .messages(Vec::from_iter(last.map(Message::Assistant)));
    Ok(outcome.model(agent.chain.last_asked).usage(usage).compactions(agent.compactions))
}

impl Agent<'_> {
    async fn reply(&mut self) -> Result<AssistantMessage, Halt> {
        self.refuse_to_redo_delegated_work()?;
        let unanswered = self.conversation.unanswered_calls();
        self.conversation
            .record(unanswered.iter().map(outcome_unknown).map(Message::ToolResult))
            .await?;
        self.start_fresh_if_provider_changed().await?;

        let max_rounds = self.worker.config.max_tool_rounds;
        while self.conversation.rounds() < max_rounds {
            self.conversation.take_steering().await?;
            let response = match self.respond().await {
                Err(Halt::Handover) => continue,
                other => other?,
            };
            if response.stop_reason != StopReason::ToolUse {
                return Ok(response);
            }
            let calls: Vec<_> = response.tool_calls().cloned().collect();
            self.conversation.record([Message::Assistant(response)]).await?;
            for call in calls {
                self.use_tool(call).await?;
            }
        }
        let why = format!(
            "The run was stopped after {max_rounds} rounds of tool calls without an answer (agents.defaults.maxToolRounds)."
        );
        Err(Halt::failed(FailureKind::Limit, why))
    }

    /// One response, with whatever compaction it takes to get one.
    async fn respond(&mut self) -> Result<AssistantMessage, Halt> {
        let model = self.chain.current().await?;
        if let Some((name, runtime)) = self.worker.runtime(&model.name) {
            return Box::pin(self.delegate(name, runtime.as_ref(), &model)).await;
        }
        self.make_room(&model.info).await?;
        let mut overflows = 0;
        loop {
            let failure = match self.ask(Shown::Streamed, &[]).await {
                Err(Halt::Failed(failure)) if failure.kind == FailureKind::ContextOverflow => {
                    failure
                }
                other => return other,
            };
            if overflows == MAX_OVERFLOWS
                || !Box::pin(self.compact_after_overflow(overflows)).await?
            {
                return Err(Halt::Failed(failure));
            }
            overflows += 1;
        }
    }

    async fn use_tool(&mut self, call: ToolCall) -> Result<(), HostError> {
        if self.host.has_steering().await? {
            let skipped = failed(&call, "not run: a new message came first");
            return self.conversation.record([Message::ToolResult(skipped)]).await;
        }
        self.host.emit(TurnEvent::ToolStarted(call.clone()));
        let result = self.run_tool(&call).await;
        self.conversation.record([Message::ToolResult(result.clone())]).await?;
        self.host.emit(TurnEvent::ToolFinished(result));
        Ok(())
    }

    /// Runs a call that is already stored.
    pub(crate) async fn run_tool(&self, call: &ToolCall) -> ToolResult {
        let cancellation = &self.context.cancellation;
        if cancellation.is_cancelled() {
            return failed(call, "not run: the run was stopped");
        }
        if self.turn.spec.one_shot {
            return failed(call, "not run: this turn has no tools");
        }
        let work =
            self.worker.tools.call(call, &self.context, self.worker.config.max_tool_result_chars);
        cancellation.run_until_cancelled(work).await.unwrap_or_else(|| outcome_unknown(call))
    }
}
