//! The agent loop.

use cheliped_types::{
    AssistantMessage, Attachment, Failure, FailureKind, Message, StopReason, Task, Timestamp,
    TurnOutcome, TurnStatus,
};
use tokio_util::sync::CancellationToken;

use crate::answer::Answer;
use crate::call::{Chain, Shown};
use crate::context::Conversation;
use crate::tools::{Offer, failed, outcome_unknown};
use crate::{Host, HostError, ToolContext, ToolSpec, Turn, Worker};

/// How often one model call may be answered with an overflow, and be tried again after compacting.
const MAX_OVERFLOWS: u32 = 3;

/// One attempt at a turn. The prompt, tools, compaction and delegation add their own methods.
pub(crate) struct Agent<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) turn: &'a Turn,
    pub(crate) host: &'a dyn Host,
    pub(crate) conversation: Conversation<'a>,
    pub(crate) chain: Chain<'a>,
    pub(crate) system: String,
    pub(crate) offer: Offer,
    /// Those of the offer.
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) context: ToolContext,
    /// What goes out with the reply, besides the files in the run's tool results.
    pub(crate) files: Vec<Attachment>,
    pub(crate) compactions: u32,
    /// Since the last compaction. It is not stored, so the next turn tries again.
    pub(crate) flush_failed: bool,
}

/// Why a step gave no response.
pub(crate) enum Halt {
    /// With the text so far, if there was any.
    Cancelled(Option<Box<AssistantMessage>>),
    Failed(Failure),
    /// A call waits for approval, until then at the latest.
    Parked(Timestamp),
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
    let mut agent = Agent {
        conversation: Conversation::load(turn, host).await?,
        chain: Chain::new(worker, turn, host, cancellation),
        context: ToolContext {
            cancellation: cancellation.clone(),
            ..ToolContext::of(worker, turn, host)
        },
        system: String::new(),
        offer: Offer::default(),
        tools: Vec::new(),
        files: turn.spec.files.clone(),
        compactions: 0,
        flush_failed: false,
        worker,
        turn,
        host,
    };
    let mut usage = agent.conversation.usage();
    agent.make_guest_folder().await;
    agent.refresh_tools().await;
    agent.write_prompt().await;
    let result = match &turn.spec.task {
        Task::Compact(instructions) => {
            Box::pin(agent.compact_on_request(instructions)).await.map(Answer::Response)
        }
        Task::Flush(_) => Box::pin(agent.flush_after_reset()).await.map(Answer::Response),
        Task::Call(call) => Box::pin(agent.run_background_call(call)).await,
        Task::Say(text) => Ok(Answer::Response(AssistantMessage::from_text(text))),
        _ => agent.reply().await,
    };
    let (status, last) = match result {
        Ok(answer) => (answer.status(), Some(answer)),
        Err(Halt::Cancelled(partial)) => {
            (TurnStatus::Cancelled, partial.map(|partial| Answer::Response(*partial)))
        }
        Err(Halt::Failed(failure)) => (TurnStatus::Failed(failure), None),
        Err(Halt::Handover) => {
            let why = "An outside runtime manages this session's context itself.";
            (TurnStatus::Failed(Failure::new(FailureKind::Format, why)), None)
        }
        Err(Halt::Parked(until)) => return Ok(TurnOutcome::new(TurnStatus::Parked(until))),
        Err(Halt::Host(error)) => return Err(error),
    };
    usage += agent.chain.usage;
    let outcome = agent.conclude(status, last).await.usage(usage);
    if turn.spec.task == Task::Reply {
        worker.hooks.after_turn(&agent.context, &outcome).await;
    }
    Ok(outcome)
}

impl Agent<'_> {
    async fn reply(&mut self) -> Result<Answer, Halt> {
        self.refuse_to_redo_delegated_work()?;
        let mut calls = self.conversation.unanswered_calls();
        // A parked turn stopped before its call. Any other may have stopped in the middle of it.
        let mut was_parked = self.turn.unparked;
        if !was_parked {
            // Each result is stored before the next call starts, so only the first can have started.
            let results = calls.drain(..).enumerate().map(|(index, call)| match index {
                0 => outcome_unknown(&call),
                _ => failed(&call, "not run: the run was interrupted before this call"),
            });
            self.record(results.map(Message::ToolResult).collect::<Vec<_>>()).await?;
            self.start_fresh_if_provider_changed().await?;
        }

        let max_rounds = self.worker.config.max_tool_rounds;
        loop {
            if !calls.is_empty() {
                let using =
                    self.use_tools(std::mem::take(&mut calls), std::mem::take(&mut was_parked));
                if let Some(answer) = Box::pin(using).await? {
                    return Ok(Answer::FromTool(answer));
                }
                self.refresh_tools().await;
            }
            if self.conversation.rounds() >= max_rounds {
                let why = format!(
                    "The run was stopped after {max_rounds} rounds of tool calls without an answer (agents.defaults.maxToolRounds)."
                );
                return Err(Halt::failed(FailureKind::Limit, why));
            }
            self.conversation.take_steering().await?;
            self.save_input_files().await?;
            let response = match self.respond().await {
                Err(Halt::Handover) => continue,
                other => other?,
            };
            if response.stop_reason != StopReason::ToolUse {
                return Ok(Answer::Response(response));
            }
            calls = response.tool_calls().cloned().collect();
            self.record([Message::Assistant(response)]).await?;
        }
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

    /// Stores `messages` as the hooks leave them.
    pub(crate) async fn record(
        &mut self,
        messages: impl Into<Vec<Message>>,
    ) -> Result<(), HostError> {
        let mut messages = messages.into();
        for message in &mut messages {
            self.worker.hooks.before_write(&self.turn.session, message).await;
        }
        self.conversation.record(messages).await
    }
}
