//! A run that lasts only as long as its client listens.

use cheliped_app::{Conversation, Input, RunHandle};
use cheliped_gateway::Error;
use tracing::Instrument;

/// Dropping this aborts the run, unless it has been let go.
pub(crate) struct Attended {
    pub(crate) run: RunHandle,
    is_held: bool,
}

impl Attended {
    pub(crate) fn new(run: RunHandle) -> Self {
        Self { run, is_held: true }
    }

    /// In a task of its own, so that a run that is stored just as the client goes is still aborted.
    pub(crate) async fn send(conversation: Conversation, input: Input) -> Result<Self, Error> {
        let send = async move { conversation.send(input).await.map(Self::new) };
        let sent = tokio::spawn(send.in_current_span()).await;
        sent.map_err(|_| Error::Unavailable("the run could not be started".into()))?
    }

    pub(crate) fn let_go(&mut self) {
        self.is_held = false;
    }
}

impl Drop for Attended {
    fn drop(&mut self) {
        let runtime = tokio::runtime::Handle::try_current().ok().filter(|_| self.is_held);
        let (Some(runtime), run) = (runtime, self.run.clone()) else { return };
        runtime.spawn(async move {
            if let Err(error) = run.abort().await {
                tracing::info!(run = run.id(), %error, "cannot abort a run whose client has gone");
            }
        });
    }
}
