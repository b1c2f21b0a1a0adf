//! A run that lasts only as long as its client listens.

use std::sync::Arc;

use cheliped_admission::{Ending, Outcome};
use cheliped_agents::Error;
use cheliped_app::RunHandle;
use cheliped_protocol::wire::{AgentParams, RunsAbortParams};
use cheliped_types::{RunKey, RunSource, Timestamp};
use tracing::Instrument;

use super::error::ApiError;
use super::feed::Feed;
use super::response::ResponseOptions;
use crate::handle::Gateway;
use crate::server::Server;

/// The run behind one completion. Dropping this aborts the run, unless the run has ended.
pub(super) struct Completion {
    gateway: Gateway,
    pub(super) key: RunKey,
    pub(super) created: Timestamp,
    /// The run's events, which are collected only if the completion is streamed.
    pub(super) feed: Arc<Feed>,
    run: Option<RunHandle>,
    is_open: bool,
}

impl Completion {
    pub(super) async fn start(
        server: &Server,
        params: AgentParams,
        options: &ResponseOptions,
    ) -> Result<Self, Error> {
        let mut completion = Self {
            gateway: server.gateway.clone(),
            run: None,
            key: RunKey::new(RunSource::Agent, &params.idempotency_key),
            created: server.clock.now(),
            feed: Arc::new(Feed::new(&params.idempotency_key)),
            is_open: false,
        };
        if options.is_streamed {
            completion.gateway.process.hub.subscribe(completion.feed.clone());
        }
        // In a task of its own, so that a run that is stored just as the client goes is still
        // aborted.
        let admit = async move {
            let result = completion.gateway.run(params).await;
            // A store that fails may have taken it all the same.
            completion.is_open = result.as_ref().map_or_else(Error::is_retryable, |_| true);
            completion.run = Some(result?);
            Ok(completion)
        };
        tokio::spawn(admit.in_current_span()).await.map_err(|_| not_started())?
    }

    /// Waits for the answer. Cancel-safe.
    pub(super) async fn answer(&mut self) -> Result<Ending, ApiError> {
        let ended = self.run.as_ref().ok_or_else(not_started)?.ending().await;
        let ending = ended.map_err(|error| ApiError::from(error).not_to_repeat())?;
        self.is_open = false;
        if ending.outcome == Outcome::Ok {
            Ok(ending)
        } else {
            Err(ApiError::ended(&ending.outcome))
        }
    }
}

fn not_started() -> Error {
    Error::Unavailable("the run could not be started".into())
}

impl Drop for Completion {
    fn drop(&mut self) {
        self.gateway.process.hub.unsubscribe(&self.feed);
        if !self.is_open || tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let gateway = self.gateway.clone();
        let key = self.key.clone();
        tokio::spawn(async move {
            if let Err(error) = gateway.call(RunsAbortParams::new(key.as_str())).await {
                tracing::info!(run = %key, %error, "cannot abort a run whose client has gone");
            }
        });
    }
}
