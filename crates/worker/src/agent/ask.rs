//! Building the request for a model from the conversation.

use cheliped_types::{AssistantMessage, Message};

use super::{Agent, view};
use crate::ModelRequest;
use crate::call::Shown;
use crate::halt::Halt;

impl Agent<'_> {
    /// Asks for the response to the conversation, followed by `aside`.
    pub(super) async fn ask(
        &mut self,
        shown: Shown,
        aside: &[Message],
    ) -> Result<AssistantMessage, Halt> {
        let Self { conversation, chain, system, tools, .. } = self;
        let assembled = self.worker.engine.assemble(self.turn, conversation).await;
        let addition =
            assembled.as_ref().and_then(|assembled| assembled.system_addition.as_deref());
        let system =
            addition.map_or_else(|| system.clone(), |addition| format!("{system}\n\n{addition}"));
        chain
            .ask(shown, &|model| {
                let messages = match &assembled {
                    Some(assembled) => {
                        view::build(assembled.messages.iter().chain(aside), conversation, model)
                    }
                    None => view::build(conversation.messages().chain(aside), conversation, model),
                };
                let mut request = ModelRequest::new(model.info.clone(), messages);
                request.system.clone_from(&system);
                request.tools.clone_from(tools);
                request
            })
            .await
    }
}
