use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Ending, Outcome};
use cheliped_protocol::wire::{AgentParams, ChatAbortParams, Error};
use cheliped_sessions::SessionKey;
use cheliped_types::{RunKey, StopReason};

use futures::future::join_all;

use crate::caller::{Caller, TextMode};
use crate::core::Core;
use crate::methods::{self, Call};
use crate::{Events, GatewayBuilder, Spender, Spending, StartError};

/// A running gateway. Clones are cheap, and act as its owner with the admin scope.
///
/// A message that you pass in is only text, never a chat command, and its reply comes back as the
/// model wrote it. [`as_chat_client`](Self::as_chat_client) changes both.
///
/// When the last clone is dropped the gateway stops as if it had crashed, which loses nothing that
/// a durable store has acknowledged. [`shutdown`](Self::shutdown) lets running turns finish.
#[derive(Clone)]
pub struct Gateway {
    pub(crate) core: Arc<Core>,
    pub(crate) text: TextMode,
}

/// A run that is stored, and will end whether or not this handle is kept.
#[derive(Debug, Clone)]
pub struct RunHandle {
    gateway: Gateway,
    key: RunKey,
    session: SessionKey,
}

/// Why there is no reply.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The run ended without one.
    #[error("{}", .0.problem().unwrap_or_default())]
    Ended(Outcome),
    /// The model's answer is not whole, as when it reaches its output limit.
    #[error("the answer is cut off ({reason})")]
    #[non_exhaustive]
    CutOff {
        /// What cut it off.
        reason: StopReason,
        /// As much of the answer as there is.
        text: String,
    },
    /// The gateway could not wait for the run, which may still go on.
    #[error(transparent)]
    Wait(#[from] Error),
}

impl Gateway {
    /// Begins a gateway with no models, no tools and a store in memory.
    pub fn builder() -> GatewayBuilder {
        GatewayBuilder::default()
    }

    /// A handle that treats text as a chat window does: `/new`, `/approve` and the other chat
    /// commands are carried out, and so are the directives in a reply. Give it only what an owner types.
    #[must_use]
    pub fn as_chat_client(&self) -> Self {
        Self { text: TextMode::Chat, ..self.clone() }
    }

    /// Stores `message` as the next turn of `session`, such as `main` or `agent:ops:alerts`.
    ///
    /// To make a retry harmless, use [`run`](Self::run) with an idempotency key of your own.
    pub async fn send(&self, session: &str, message: &str) -> Result<RunHandle, Error> {
        let key = uuid::Uuid::new_v4().to_string();
        self.run(AgentParams::new(message, key).session_key(session.to_owned())).await
    }

    /// Stores a run, as the method `agent` does. A repeated key gives the run that has it, and
    /// is refused if that run was for another message or session.
    ///
    /// If the future is dropped, the run may or may not have been stored.
    pub async fn run(&self, params: AgentParams) -> Result<RunHandle, Error> {
        let run = methods::agent::admit(&self.core.latest(), &Caller::host(self.text), params)
            .await?
            .into_run()?;
        Ok(RunHandle { gateway: self.clone(), key: run.key().clone(), session: run.session })
    }

    /// Calls a method of the wire protocol, and returns its first response.
    ///
    /// If the future is dropped, the call may or may not have taken effect.
    pub async fn call<M: Call>(&self, params: M) -> Result<M::Output, Error> {
        params.handle(&self.core.latest(), &Caller::host(self.text)).await
    }

    /// The events of all sessions from now on.
    pub fn events(&self) -> Events {
        Events::subscribe(&self.core.hub)
    }

    /// What `spender` has used. A run's own usage is in its ending, and a session's in its entry.
    pub async fn spending(&self, spender: &Spender) -> Result<Spending, Error> {
        self.core.latest().meter.spending(spender).await.map_err(methods::store_failed)
    }

    /// The bytes of a file in a reply or in chat history, by its blob's key or its `media://`
    /// address. `None` if there is none, or it has expired.
    pub async fn file(&self, address: &str) -> Result<Option<bytes::Bytes>, Error> {
        self.core
            .store
            .blob(address.strip_prefix("media://").unwrap_or(address))
            .await
            .map_err(methods::store_failed)
    }

    /// Puts the gateway that `builder` describes in this one's place, on the same store, bus and
    /// clock. If it cannot start, nothing changes.
    ///
    /// Running turns end as they began. Connections, event streams, `serve` and
    /// earlier handles carry on with the new gateway, for as long as its handle is kept. A mounted
    /// router has to be replaced by the new gateway's.
    pub async fn reload(&self, builder: GatewayBuilder) -> Result<Self, StartError> {
        Ok(Self { text: self.text, ..builder.start_at(self.core.site.clone()).await? })
    }

    /// Refuses new runs, gives running ones `patience` to end, and closes all connections. Runs
    /// that have not ended by then continue at the next start.
    ///
    /// A second call with less patience hurries the first.
    pub async fn shutdown(&self, patience: Duration) {
        let core = &self.core;
        join_all(core.site.cores().iter().map(|core| core.stop(patience))).await;
        core.closing.cancel();
        core.connections.close();
        core.connections.wait().await;
        core.hub.close();
    }
}

impl RunHandle {
    /// The `runId` in the run's events.
    pub fn id(&self) -> &str {
        self.key.id()
    }

    /// The run's session.
    pub fn session(&self) -> &SessionKey {
        &self.session
    }

    /// Waits for the run to end, in whatever way. Cancel-safe.
    pub async fn ending(&self) -> Result<Ending, Error> {
        Ok(methods::wait::ended(&self.gateway.core, &Caller::host(self.gateway.text), &self.key)
            .await?
            .1)
    }

    /// Waits for the run's answer: all that the model has said in it, or else the
    /// [answer](cheliped_worker::ToolOutput::answer) of a tool. Cancel-safe.
    pub async fn reply(&self) -> Result<String, ReplyError> {
        let ending = self.ending().await?;
        if ending.outcome != Outcome::Ok {
            return Err(ReplyError::Ended(ending.outcome));
        }
        if let Some(reason) = ending.cut_by() {
            return Err(ReplyError::CutOff { reason, text: ending.text() });
        }
        let from_tool = ending.reply.last().filter(|last| last.is_tool_answer);
        Ok(from_tool.map_or_else(|| ending.text(), |answer| answer.text.clone()))
    }

    /// Aborts the run, and says whether it was still going.
    pub async fn abort(&self) -> Result<bool, Error> {
        let params = ChatAbortParams::new(self.session.as_str()).run_id(self.id().to_owned());
        Ok(self.gateway.call(params).await?.aborted)
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("ledger", &self.core.ledger).finish_non_exhaustive()
    }
}
