use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;
use cheliped_types::{Message, RunKey};

use crate::Turn;

/// Decides what models see of a conversation, in place of the built-in summaries.
///
/// An engine that fails, panics or takes two minutes is not asked again until the next start or reload, and
/// the built-in behaviour takes over. An engine never changes the transcript.
#[async_trait]
pub trait ContextEngine: Send + Sync + 'static {
    /// The messages for the next model call, given the latest summary and all that follows it.
    /// Whatever it returns is made into a valid request.
    async fn assemble(&self, turn: &Turn, messages: Vec<Message>) -> Result<Assembled, BoxError>;

    /// A summary of `older` to take their place; `None` leaves that to the turn's model.
    async fn compact(&self, turn: &Turn, older: &[Message]) -> Result<Option<String>, BoxError> {
        let _ = (turn, older);
        Ok(None)
    }

    /// Hears that `run` has answered and that this is stored. The engine never hears of a failed
    /// attempt or of one run twice, but a crash can make it miss one.
    async fn commit_turn(
        &self,
        session: &SessionKey,
        run: &RunKey,
        input: &str,
        reply: &str,
    ) -> Result<(), BoxError> {
        let _ = (session, run, input, reply);
        Ok(())
    }
}

/// What a [`ContextEngine`] wants a model to see.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Assembled {
    /// The conversation.
    pub messages: Vec<Message>,
    /// Text for the end of the system prompt. While it keeps changing, providers cannot cache.
    pub system_addition: Option<String>,
}

impl From<Vec<Message>> for Assembled {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, system_addition: None }
    }
}
