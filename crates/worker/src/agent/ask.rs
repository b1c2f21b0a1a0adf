//! Building the request for a model from the conversation.

use cheliped_types::{AssistantMessage, Message, StopReason, ToolChoice};
use serde_json::Value;

use super::{Agent, view};
use crate::ModelRequest;
use crate::call::{Candidate, Shown};
use crate::halt::Halt;

impl Agent<'_> {
    /// Whether the provider takes the turn's settings with `messages` alone.
    pub(super) async fn is_accepted(&mut self, messages: &[Message]) -> Result<bool, Halt> {
        match self.ask(Shown::Probe, messages).await {
            Ok(response) => Ok(response.stop_reason != StopReason::Refusal),
            Err(Halt::Failed(_)) => Ok(false),
            Err(halt) => Err(halt),
        }
    }

    /// Asks for the response to the conversation, followed by `aside`. A probe has `aside` alone.
    pub(super) async fn ask(
        &mut self,
        shown: Shown,
        aside: &[Message],
    ) -> Result<AssistantMessage, Halt> {
        // What the turn asks of its reply would ruin a saved memory.
        let reply = Some(&self.turn.spec).filter(|_| shown != Shown::Silent);
        let tool_choice = reply.map_or(Ok(ToolChoice::Auto), |_| self.tool_choice())?;
        let schema = reply.and_then(|spec| spec.output_schema.as_deref());
        let schema = schema.and_then(|schema| serde_json::from_str::<Value>(schema).ok());
        let Self { conversation, chain, system, tools, .. } = self;
        let assembled = self.worker.engine.assemble(self.turn, conversation).await;
        let addition =
            assembled.as_ref().and_then(|assembled| assembled.system_addition.as_deref());
        let system =
            addition.map_or_else(|| system.clone(), |addition| format!("{system}\n\n{addition}"));
        let build = |model: &Candidate| {
            let messages = match &assembled {
                _ if shown == Shown::Probe => view::build(aside, conversation, model),
                Some(assembled) => {
                    view::build(assembled.messages.iter().chain(aside), conversation, model)
                }
                None => view::build(conversation.messages().chain(aside), conversation, model),
            };
            let mut request = ModelRequest::new(model.info.clone(), messages);
            request.system.clone_from(&system);
            request.tools.clone_from(tools);
            if conversation.wants_plain_schemas.contains(&model.name) {
                for tool in &mut request.tools {
                    *tool = crate::schema::plain(tool).unwrap_or_else(|| tool.clone());
                }
            }
            request.tool_choice.clone_from(&tool_choice);
            request.output_schema = schema.clone().map(Into::into);
            request.extra_body = reply.map(|spec| spec.extra_body.clone()).unwrap_or_default();
            request
        };
        match shown {
            Shown::Silent => {
                chain
                    .ask_aside(self.worker.config.compaction.memory_flush.model.as_ref(), &build)
                    .await
            }
            _ => chain.ask(shown, &build).await,
        }
    }
}
