//! Calling the context engine, and setting it aside when it fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cheliped_plugin::guarded;
use cheliped_sessions::SessionKey;
use cheliped_types::{Message, RunKey};
use futures::future::BoxFuture;

use crate::conversation::Conversation;
use crate::{Assembled, BoxError, ContextEngine, Turn};

const TIMEOUT: Duration = Duration::from_mins(2);

/// The configured engine, if there is one and for as long as it works.
#[derive(Default, Clone)]
pub(crate) struct Engine {
    engine: Option<Arc<dyn ContextEngine>>,
    is_broken: Arc<AtomicBool>,
}

impl Engine {
    pub(crate) fn new(engine: Arc<dyn ContextEngine>) -> Self {
        Self { engine: Some(engine), is_broken: Arc::default() }
    }

    fn working(&self) -> Option<&dyn ContextEngine> {
        self.engine.as_deref().filter(|_| !self.is_broken.load(Ordering::Relaxed))
    }

    async fn call<T>(&self, step: &str, work: BoxFuture<'_, Result<T, BoxError>>) -> Option<T> {
        let value = guarded("the context engine", step, TIMEOUT, work).await;
        if value.is_none() {
            tracing::error!("the context engine is set aside until the next start or reload");
            self.is_broken.store(true, Ordering::Relaxed);
        }
        value
    }

    pub(crate) async fn assemble(
        &self,
        turn: &Turn,
        conversation: &Conversation<'_>,
    ) -> Option<Assembled> {
        let work = self.working()?.assemble(turn, conversation.messages().cloned().collect());
        self.call("assemble", work).await
    }

    pub(crate) async fn compact(&self, turn: &Turn, older: &[Message]) -> Option<String> {
        let summary = self.call("compact", self.working()?.compact(turn, older)).await?;
        summary.filter(|summary| !summary.trim().is_empty())
    }

    pub(crate) fn commit(
        &self,
        session: &SessionKey,
        run: &RunKey,
        input: &str,
        reply: &str,
    ) -> Option<BoxFuture<'static, ()>> {
        self.engine.as_ref()?;
        let this = self.clone();
        let session = session.clone();
        let run = run.clone();
        let input = input.to_owned();
        let reply = reply.to_owned();
        Some(Box::pin(async move {
            if let Some(engine) = this.working() {
                this.call("commit_turn", engine.commit_turn(&session, &run, &input, &reply)).await;
            }
        }))
    }
}
