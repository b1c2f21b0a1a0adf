//! The agent loop.

use cheliped_protocol::{
    AssistantMessage, Failure, FailureKind, Message, ModelRef, ReplyPayload, StopReason, ToolCall,
    TurnEvent, TurnOutcome, TurnStatus,
};
use tokio_util::sync::CancellationToken;

use crate::conversation::Conversation;
use crate::response::{self, Ended};
use crate::toolbox::{failed, outcome_unknown};
use crate::{Host, HostError, ModelError, ModelRequest, ToolContext, Turn, Worker, prompt, view};

struct Loop<'a> {
    worker: &'a Worker,
    turn: &'a Turn,
    host: &'a dyn Host,
    context: ToolContext,
    conversation: Conversation<'a>,
}

pub(crate) async fn run(
    worker: &Worker,
    turn: &Turn,
    host: &dyn Host,
    cancellation: &CancellationToken,
) -> Result<TurnOutcome, HostError> {
    let context = ToolContext {
        run: turn.run.clone(),
        session: turn.session.clone(),
        workspace: turn.spec.workspace.clone(),
        cancellation: cancellation.clone(),
    };
    let conversation = Conversation::load(turn, host).await?;
    let mut agent = Loop { worker, turn, host, context, conversation };
    let (status, last) = agent.run().await?;

    let mut usage = agent.conversation.usage();
    let mut outcome = TurnOutcome::new(status).model(turn.spec.model.clone());
    if let Some(last) = last {
        usage += last.usage;
        outcome =
            outcome.reply([ReplyPayload::new(last.text())]).messages([Message::Assistant(last)]);
    }
    Ok(outcome.usage(usage))
}

impl Loop<'_> {
    /// Returns the last response without recording it, so that it is stored with the run's ending.
    async fn run(&mut self) -> Result<(TurnStatus, Option<AssistantMessage>), HostError> {
        let unanswered = self.conversation.unanswered_calls();
        self.conversation
            .record(unanswered.iter().map(outcome_unknown).map(Message::ToolResult))
            .await?;

        let max_rounds = self.worker.config.max_tool_rounds;
        while !self.context.cancellation.is_cancelled() {
            if self.conversation.rounds() >= max_rounds {
                let why = format!(
                    "The run was stopped after {max_rounds} rounds of tool calls without an answer."
                );
                return Ok((TurnStatus::Failed(Failure::new(FailureKind::Limit, why)), None));
            }
            self.conversation.take_steering().await?;
            let response = match self.ask().await? {
                Ok(Ended::Complete(response)) => response,
                Ok(Ended::Cancelled(partial)) => return Ok((TurnStatus::Cancelled, partial)),
                Err(failure) => return Ok((TurnStatus::Failed(failure), None)),
            };
            if response.stop_reason != StopReason::ToolUse {
                return Ok((TurnStatus::Completed, Some(response)));
            }
            let calls: Vec<_> = response.tool_calls().cloned().collect();
            self.conversation.record([Message::Assistant(response)]).await?;
            for call in calls {
                self.use_tool(call).await?;
            }
        }
        Ok((TurnStatus::Cancelled, None))
    }

    async fn ask(&mut self) -> Result<Result<Ended, Failure>, HostError> {
        let (worker, spec) = (self.worker, &self.turn.spec);
        let Some(name) = &spec.model else {
            let why = "No model is configured. Set agents.defaults.model, and its provider under models.providers.";
            return Ok(Err(Failure::new(FailureKind::ModelNotFound, why)));
        };
        let Some((provider, info)) =
            worker.providers.get(&name.provider).zip(worker.model_info(name))
        else {
            let error = ModelError::new(FailureKind::ModelNotFound, "there is no such provider");
            return Ok(Err(explain(name, &error)));
        };
        let messages = view::build(&self.conversation, name, &info);
        let request = ModelRequest {
            system: prompt::system(spec),
            tools: if spec.one_shot { Vec::new() } else { worker.tools.specs() },
            thinking: spec.thinking.filter(|_| info.reasoning).unwrap_or_default(),
            ..ModelRequest::new(info, messages)
        };
        let idle = worker.config.model_idle_timeout;
        let ended = response::read(
            provider.as_ref(),
            name,
            &request,
            self.host,
            &self.context.cancellation,
            idle,
        );
        Ok(ended.await.map_err(|error| explain(name, &error)))
    }

    async fn use_tool(&mut self, call: ToolCall) -> Result<(), HostError> {
        let (worker, context) = (self.worker, &self.context);
        let skipped = if context.cancellation.is_cancelled() {
            Some("not run: the run was stopped")
        } else if self.turn.spec.one_shot {
            Some("not run: this turn has no tools")
        } else {
            self.host.has_steering().await?.then_some("not run: a new message came first")
        };
        if let Some(why) = skipped {
            return self.conversation.record([Message::ToolResult(failed(&call, why))]).await;
        }

        self.host.emit(TurnEvent::ToolStarted(call.clone()));
        let work = worker.tools.call(&call, context, worker.config.max_tool_result_chars);
        let result = context.cancellation.run_until_cancelled(work).await;
        let result = result.unwrap_or_else(|| outcome_unknown(&call));
        self.conversation.record([Message::ToolResult(result.clone())]).await?;
        self.host.emit(TurnEvent::ToolFinished(result));
        Ok(())
    }
}

/// Names the model, and the setting that would help.
fn explain(model: &ModelRef, error: &ModelError) -> Failure {
    let provider = format!("models.providers.{}", model.provider);
    let remedy = match error.kind {
        FailureKind::Auth => format!(" Check {provider}.apiKey."),
        FailureKind::Unreachable => {
            format!(" Check {provider}.baseUrl, and that the server is running.")
        }
        FailureKind::ModelNotFound => format!(" Check agents.defaults.model and {provider}."),
        FailureKind::ContextOverflow => " Start a new conversation with /new.".into(),
        _ => String::new(),
    };
    Failure::new(
        error.kind,
        format!("{model} failed: {}.{remedy}", error.message.trim_end_matches('.')),
    )
}
