//! The tools that a turn is offered, and the calls that it makes outside its rounds.

use cheliped_types::{
    AssistantMessage, Block, FailureKind, Message, StopReason, Task, ToolCall, ToolChoice,
    ToolResult,
};

use super::Agent;
use super::answer::Answer;
use super::call::{Call, Cleared, Executed};
use crate::halt::Halt;
use crate::results::{failed, outcome_unknown};
use crate::{Commands, HostError, ToolError};

impl Agent<'_> {
    /// Looks again at which tools there are, since a login or a server's restart changes them.
    pub(super) async fn refresh_tools(&mut self) {
        let takes_none = |model| self.worker.model_info(model).is_some_and(|info| info.no_tools);
        let spec = &self.turn.spec;
        let models = self.chain.models();
        let are_useless = !models.is_empty() && models.iter().all(takes_none);
        let are_unwanted = spec.one_shot || spec.tool_choice == ToolChoice::None;
        if are_unwanted || are_useless || matches!(spec.task, Task::Say(_)) {
            return;
        }
        let offer = self.worker.tools.offer(&spec.client_tools, self.host.tools(), &self.context);
        self.offer = self.context.cancellation.run_until_cancelled(offer).await.unwrap_or_default();
        self.tools = self.offer.specs();
        let sources = self.offer.programs.iter().map(|program| program.source.clone()).collect();
        self.context.commands = Commands::new(sources, self.worker.hooks.clone());
    }

    /// Runs a stored call of a silent turn, in which nobody can be asked.
    pub(super) async fn use_tool_silently(&self, call: &ToolCall) -> Result<ToolResult, HostError> {
        let call = self.call(call, &self.conversation.next_call_key());
        let cleared = call.clear().await.and_then(|cleared| {
            let refusal = || ToolError::new("not run: there is no time for this call now");
            Some(cleared).filter(Cleared::is_plain).ok_or_else(refusal)
        });
        execute_now(&call, cleared).await
    }

    /// Runs a call that an earlier turn cleared and sent to the background.
    pub(super) async fn run_background_call(&mut self, call: &ToolCall) -> Result<Answer, Halt> {
        let is_idempotent = self.offer.get(&call.name).is_some_and(|it| it.spec.is_idempotent);
        if self.turn.resumed && !(is_idempotent && self.conversation.rounds() == 0) {
            let why =
                "The task was interrupted, so its outcome is unknown. It was not started again.";
            return Err(Halt::failed(FailureKind::Crashed, why));
        }
        let reserved = self.reserve_media(call).await?;
        let task = self.call(call, &self.conversation.next_call_key());
        let result = execute_now(&task, Ok(Cleared::plain(call.clone()))).await?;
        self.settle_media(reserved, &result).await?;
        if self.context.cancellation.is_cancelled() {
            return Err(Halt::Cancelled(None));
        }
        if result.is_error {
            let told = serde_json::from_str::<serde_json::Value>(&result.text).unwrap_or_default();
            let why = told.get("error").and_then(|why| why.as_str()).unwrap_or(&result.text);
            return Err(Halt::failed(FailureKind::Unknown, why));
        }
        if result.effects.is_empty() {
            self.files.extend(result.files);
        } else {
            // A run's effects are summed from its stored results. The files go out from there too.
            let asked = AssistantMessage::new([Block::ToolCall(call.clone())], StopReason::ToolUse);
            self.record(vec![Message::Assistant(asked), Message::ToolResult(result.clone())])
                .await?;
        }
        Ok(Answer::Output { text: result.text, failure: result.failure })
    }
}

/// Runs a call for which the run cannot be parked.
async fn execute_now(
    call: &Call<'_>,
    cleared: Result<Cleared, ToolError>,
) -> Result<ToolResult, HostError> {
    Ok(match call.execute(cleared).await? {
        Executed::Done { result, .. } => *result,
        Executed::Interrupted => outcome_unknown(&call.asked),
        Executed::Deferred(..) => {
            failed(&call.asked, "outcome unknown: the result comes later, and this run cannot wait")
        }
    })
}
