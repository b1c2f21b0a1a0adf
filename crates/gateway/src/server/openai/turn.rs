//! A run that lasts only as long as its client listens.

use std::sync::Arc;

use cheliped_admission::{Ending, Outcome};
use cheliped_protocol::wire::{AgentParams, Error, RunsAbortParams};
use cheliped_types::{RunKey, Timestamp};

use super::error::ApiError;
use super::feed::Feed;
use crate::caller::{Caller, TextMode};
use crate::core::Core;
use crate::methods::{AGENT, Handler, agent, wait};

/// Dropping it aborts the run, unless that has ended.
pub(super) struct Turn {
    core: Arc<Core>,
    pub(super) key: RunKey,
    pub(super) created: Timestamp,
    /// Hears nothing unless the turn is streamed.
    pub(super) feed: Arc<Feed>,
    is_open: bool,
}

impl Turn {
    pub(super) async fn start(
        core: &Arc<Core>,
        params: AgentParams,
        is_streamed: bool,
    ) -> Result<Self, Error> {
        let mut turn = Self {
            core: core.clone(),
            key: RunKey::new(AGENT, &params.idempotency_key),
            created: core.clock.now(),
            feed: Arc::new(Feed::new(&params.idempotency_key)),
            is_open: false,
        };
        if is_streamed {
            core.hub.subscribe(turn.feed.clone());
        }
        // In a task of its own, so that a run that is stored just as the client goes is still aborted.
        let admitted = tokio::spawn(async move {
            let result = agent::admit(&turn.core, &Caller::host(TextMode::Verbatim), params).await;
            // A store that fails may have taken it all the same.
            turn.is_open =
                result.as_ref().map_or_else(|error| error.retryable == Some(true), |_| true);
            result.map(|_| turn)
        });
        admitted.await.map_err(|_| Error::unavailable("the run could not be started"))?
    }

    /// Waits for the answer. Cancel-safe.
    pub(super) async fn answer(&mut self) -> Result<Ending, ApiError> {
        let ended = wait::ended(&self.core, &Caller::host(TextMode::Verbatim), &self.key).await;
        let (_, ending) = ended.map_err(|error| ApiError::from(error).not_to_repeat())?;
        self.is_open = false;
        if ending.outcome == Outcome::Ok {
            Ok(ending)
        } else {
            Err(ApiError::ended(&ending.outcome))
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.core.hub.unsubscribe(&self.feed);
        if !self.is_open || tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let (core, key) = (self.core.clone(), self.key.clone());
        self.core.spawn(async move {
            if let Err(error) = RunsAbortParams::new(key.as_str())
                .handle(&core, &Caller::host(TextMode::Verbatim))
                .await
            {
                tracing::info!(run = %key, %error, "cannot abort a run whose client has gone");
            }
        });
    }
}
