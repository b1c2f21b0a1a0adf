//! What a model sees of a conversation, and keeping that within its window.

mod compaction;
mod conversation;
mod engine;
mod flush;
pub(crate) mod size;
mod summary;
pub(crate) mod view;

use cheliped_types::{AssistantMessage, Message};

pub(crate) use self::conversation::Conversation;
pub(crate) use self::engine::Engine;
pub use self::engine::{Assembled, ContextEngine};
pub(crate) use self::summary::as_text;
use crate::ModelRequest;
use crate::call::Shown;
use crate::turn::{Agent, Halt};

impl Agent<'_> {
    /// Asks for the response to the conversation, followed by `aside`.
    pub(crate) async fn ask(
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
            .ask(shown, |model| {
                let messages = match &assembled {
                    Some(assembled) => {
                        view::build(assembled.messages.iter().chain(aside), conversation, model)
                    }
                    None => view::build(conversation.messages().chain(aside), conversation, model),
                };
                ModelRequest {
                    system: system.clone(),
                    tools: tools.clone(),
                    ..ModelRequest::new(model.info.clone(), messages)
                }
            })
            .await
    }
}
