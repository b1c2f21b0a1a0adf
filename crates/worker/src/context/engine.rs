use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;
use cheliped_types::{Message, RunKey};
use futures::FutureExt;

use crate::Turn;

const PATIENCE: Duration = Duration::from_mins(2);

/// Decides what models see of a conversation, in place of the built-in summaries.
///
/// An engine that fails, panics or takes two minutes is not asked again until the next start, and
/// the built-in behaviour takes over. The transcript is never its to change.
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

    /// Hears that `run` has answered and that this is stored. It never hears of a failed attempt
    /// or of one run twice, but a crash can make it miss one.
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

/// The configured engine, if there is one and for as long as it works.
#[derive(Default, Clone)]
pub(crate) struct Engine(Option<Arc<(Box<dyn ContextEngine>, AtomicBool)>>);

impl Engine {
    pub(crate) fn new(engine: Box<dyn ContextEngine>) -> Self {
        Self(Some(Arc::new((engine, AtomicBool::new(false)))))
    }

    async fn guarded<'a, T, F>(&'a self, call: impl FnOnce(&'a dyn ContextEngine) -> F) -> Option<T>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let (engine, broken) =
            self.0.as_deref().filter(|(_, broken)| !broken.load(Ordering::Relaxed))?;
        let error = match tokio::time::timeout(
            PATIENCE,
            AssertUnwindSafe(call(engine.as_ref())).catch_unwind(),
        )
        .await
        {
            Ok(Ok(Ok(value))) => return Some(value),
            Ok(Ok(Err(error))) => error,
            Ok(Err(_)) => "it panicked".into(),
            Err(_) => "it took too long".into(),
        };
        tracing::error!(%error, "the context engine is set aside until the next start");
        broken.store(true, Ordering::Relaxed);
        None
    }

    pub(super) async fn assemble(
        &self,
        turn: &Turn,
        conversation: &super::Conversation<'_>,
    ) -> Option<Assembled> {
        self.guarded(|engine| engine.assemble(turn, conversation.messages().cloned().collect()))
            .await
    }

    pub(super) async fn compact(&self, turn: &Turn, older: &[Message]) -> Option<String> {
        self.guarded(|engine| engine.compact(turn, older))
            .await?
            .filter(|summary| !summary.trim().is_empty())
    }

    pub(crate) fn commit(
        &self,
        session: &SessionKey,
        run: &RunKey,
        input: &str,
        reply: &str,
    ) -> Option<impl Future<Output = ()> + Send + use<>> {
        self.0.as_ref()?;
        let (this, session, run, input, reply) =
            (self.clone(), session.clone(), run.clone(), input.to_owned(), reply.to_owned());
        Some(async move {
            this.guarded(|engine| engine.commit_turn(&session, &run, &input, &reply)).await;
        })
    }
}
