//! The agent loop: one attempt at one turn.

mod answer;
mod ask;
mod call;
mod compaction;
mod delegate;
mod flush;
mod folders;
mod guidance;
mod links;
mod listen;
mod media;
mod output;
mod recovery;
mod round;
mod summary;
mod system_prompt;
mod tools;
mod view;

use cheliped_types::{
    AssistantMessage, Attachment, Failure, FailureKind, Message, StopReason, Task, TurnEvent,
    TurnOutcome, TurnStatus,
};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use self::answer::Answer;
use crate::call::Chain;
use crate::conversation::Conversation;
use crate::halt::Halt;
use crate::toolbox::Offer;
use crate::{Host, HostError, ToolContext, ToolSpec, Turn, Worker, prompt};

/// One attempt at a turn. The prompt, tools, compaction and delegation add their own methods.
struct Agent<'a> {
    worker: &'a Worker,
    turn: &'a Turn,
    host: &'a dyn Host,
    conversation: Conversation<'a>,
    chain: Chain<'a>,
    system: String,
    offer: Offer,
    /// The specs of the offer's tools.
    tools: Vec<ToolSpec>,
    context: ToolContext,
    /// What goes out with the reply, besides the files in the run's tool results.
    files: Vec<Attachment>,
    compactions: u32,
    /// True if a memory flush has failed since the last compaction. The next turn tries again.
    flush_failed: bool,
}

impl Worker {
    /// Runs `turn` until the model has answered, the turn has failed, or `cancellation` fires. The
    /// [crate's documentation](crate) has an example.
    ///
    /// The outcome's last [messages](TurnOutcome::messages) are not recorded yet, so that the
    /// caller can store them together with the run's ending.
    ///
    /// Dropping the future is as safe as a crash: another call continues from the transcript.
    ///
    /// # Errors
    ///
    /// Fails only if `host` does. A model's failure is the outcome's [status](TurnOutcome::status),
    /// and a tool's failure is shown to the model.
    pub async fn run(
        &self,
        turn: &Turn,
        host: &dyn Host,
        cancellation: &CancellationToken,
    ) -> Result<TurnOutcome, HostError> {
        run_boxed(self, turn, host, cancellation).await
    }
}

/// An unboxed future is compiled in each crate that awaits it, and this one holds the whole loop.
#[inline(never)]
fn run_boxed<'a>(
    worker: &'a Worker,
    turn: &'a Turn,
    host: &'a dyn Host,
    cancellation: &'a CancellationToken,
) -> BoxFuture<'a, Result<TurnOutcome, HostError>> {
    Box::pin(run(worker, turn, host, cancellation))
}

async fn run(
    worker: &Worker,
    turn: &Turn,
    host: &dyn Host,
    cancellation: &CancellationToken,
) -> Result<TurnOutcome, HostError> {
    let mut context = worker.turn_context(turn, host);
    context.cancellation = cancellation.clone();
    let mut agent = Agent {
        conversation: Conversation::load(turn, host).await?,
        chain: Chain::new(worker, turn, host, cancellation),
        context,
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
    agent.chain.discover().await;
    agent.make_own_folder().await;
    let findings = prompt::from_workspace(worker, turn).await;
    agent.context.secrets = findings.skills.secrets.clone();
    agent.context.readable.extend_from_slice(&findings.skills.linked);
    agent.refresh_tools().await;
    agent.write_prompt(findings).await;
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
        Err(Halt::Postponed(pause)) => return Ok(TurnOutcome::new(TurnStatus::Postponed(pause))),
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
        // Once stopped, the turn has no tools by which to judge the calls that it would resume.
        if self.context.cancellation.is_cancelled() {
            return Err(Halt::Cancelled(None));
        }
        let mut calls = self.resume_calls().await?;
        if calls.is_empty() {
            self.start_fresh_if_provider_changed().await?;
        }

        let max_rounds = self.worker.config.max_tool_rounds;
        loop {
            if !calls.is_empty() {
                let using = self.use_tools(std::mem::take(&mut calls));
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
            if self.turn.spec.stops_loops && self.conversation.is_looping() {
                let why = "The run was stopped, since it kept making the same calls with the same results (tools.loopDetection).";
                return Err(Halt::failed(FailureKind::Limit, why));
            }
            self.conversation.take_steering().await?;
            Box::pin(self.listen()).await?;
            self.save_input_files().await?;
            self.host.emit(TurnEvent::Position(self.conversation.end()));
            let response = match self.respond().await {
                Err(Halt::Handover) => continue,
                other => other?,
            };
            if response.stop_reason == StopReason::ToolUse {
                calls = self.open_calls(response).await?;
            } else if response.tool_calls().next().is_some() {
                self.refuse_cut_calls(response).await?;
            } else if let Some(answer) = self.accept(response).await? {
                return Ok(Answer::Response(answer));
            }
        }
    }

    async fn respond(&mut self) -> Result<AssistantMessage, Halt> {
        self.conversation.fetch_files().await?;
        let model = self.chain.current().await?;
        if let Some((name, runtime)) = self.worker.runtime(&model.name) {
            return Box::pin(self.delegate(name, runtime.as_ref(), &model)).await;
        }
        self.refuse_oversized(&model.info).await?;
        self.make_room(&model.info).await?;
        match (self.insist().await, self.chain.owed_pause.take()) {
            (Err(Halt::Failed(_)), Some(pause)) => Err(Halt::Postponed(pause)),
            (other, _) => other,
        }
    }

    /// Stores `messages` as the hooks leave them.
    async fn record(&mut self, mut messages: Vec<Message>) -> Result<(), HostError> {
        for message in &mut messages {
            self.worker.hooks.before_write(&self.turn.session, message).await;
        }
        self.conversation.record(messages).await
    }
}
