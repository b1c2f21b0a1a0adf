//! The handle on a running gateway, and the builder that starts one.

mod builder;
mod process;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_agents::config::Spender;
use cheliped_agents::{Error, Spending, StartError};
use cheliped_app::{Buffers, Owner, RunHandle, Tenant, User};
use cheliped_protocol::wire::{self, AgentParams, Method};
use cheliped_remote::{Answer, DispatchError, Dispatcher, Endpoint};
use cheliped_types::Resolution;

pub use self::builder::GatewayBuilder;
pub(crate) use self::process::Process;
use crate::caller::{Caller, TextMode};
use crate::error::to_wire;
use crate::events::Events;

/// A running gateway. Clones are cheap, and act as its owner with the admin scope. For what an
/// application's own users write, take a [`user`](Self::user) handle.
///
/// A message that you pass in is only text, never a chat command, and its reply comes back as the
/// model wrote it. [`as_chat_client`](Self::as_chat_client) changes both.
///
/// When the last clone is dropped the gateway stops as if it had crashed, which loses nothing that
/// a durable store has acknowledged. [`shutdown`](Self::shutdown) lets running turns finish.
///
/// ```
/// use std::time::Duration;
/// use cheliped_gateway::Gateway;
/// use cheliped_testkit::{Reply, ScriptedModel};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let model = ScriptedModel::new(|_| Reply::text("Hello."));
/// let gateway = Gateway::builder().model("demo", model).start().await?;
/// let run = gateway.send("main", "Hi!").await?;
/// assert_eq!(run.reply().await?, "Hello.");
/// gateway.shutdown(Duration::from_secs(10)).await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Gateway {
    pub(crate) process: Arc<Process>,
    pub(crate) text: TextMode,
}

impl Gateway {
    /// Returns a builder for a gateway that has no models, no tools and a store in memory.
    pub fn builder() -> GatewayBuilder {
        GatewayBuilder::default()
    }

    /// A handle that treats text as a chat window does: `/new`, `/approve` and the other chat
    /// commands are carried out, and so are the directives in a reply. Give it only what an owner
    /// types.
    #[must_use]
    pub fn as_chat_client(&self) -> Self {
        Self { text: TextMode::Chat, ..self.clone() }
    }

    /// Stores `message` as the next turn of `session`, such as `main` or `agent:ops:alerts`.
    ///
    /// To make a retry harmless, use [`run`](Self::run) with an idempotency key of your own.
    ///
    /// # Errors
    ///
    /// Fails as [`run`](Self::run) does.
    pub async fn send(&self, session: &str, message: &str) -> Result<RunHandle, Error> {
        let key = uuid::Uuid::new_v4().to_string();
        self.run(AgentParams::new(message, key).session_key(session)).await
    }

    /// Stores a run, as the method `agent` does. A repeated key gives the run that has it, and
    /// is refused if that run was for another message or session.
    ///
    /// If the future is dropped, the run may or may not have been stored.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::KeyConflict`] for such a key, as [`Error::QueueFull`] or
    /// [`Error::Overloaded`] if there is no room, and as [`Error::Invalid`] or
    /// [`Error::UnknownAgent`] for a wrong request. After [`Error::Store`], repeat the request
    /// under the same key.
    pub async fn run(&self, params: AgentParams) -> Result<RunHandle, Error> {
        let submitted = self.process.api().agent.admit(&self.caller(), params).await?;
        let run = submitted.into_run()?;
        Ok(RunHandle::new(self.process.clone(), &run))
    }

    /// The handle for the owner's conversations, which work as a user's do.
    pub fn owner(&self) -> Owner {
        Owner::new(self.process.clone())
    }

    /// The bound on what this node holds for its clients, for a front end to count against.
    pub fn buffers(&self) -> &Buffers {
        &self.process.buffers
    }

    /// The handle for the user `id` of `tenant`. All that it does is that user's alone.
    ///
    /// Both ids are the application's own, and are compared byte for byte. Nothing is stored until the
    /// handle is used, and an id that is empty or too long fails then, as [`Error::InvalidId`].
    pub fn user(&self, tenant: &str, id: &str) -> User {
        self.tenant(tenant).user(id)
    }

    /// The handle for what concerns all users of the tenant `id`: approvals, spending, export and
    /// erasing.
    pub fn tenant(&self, id: &str) -> Tenant {
        Tenant::new(self.process.clone(), id)
    }

    /// Gives the [deferred](cheliped_worker::ToolOutput::deferred) call with `key` its `result`, and
    /// wakes its run. This works on any node, and even before the call's tool has returned. Giving
    /// the same result again is harmless.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if there is no such call, as [`Error::CallExpired`] if it no longer
    /// waits, and as [`Error::AlreadyResolved`] if it has another result.
    pub async fn resolve(&self, key: &str, result: impl Into<Resolution>) -> Result<(), Error> {
        cheliped_app::resolve(&*self.process, key, result.into()).await
    }

    /// Calls a method of the wire protocol or [of your own](GatewayBuilder::method), and returns
    /// its first response.
    ///
    /// If the future is dropped, the call may or may not have taken effect.
    ///
    /// # Errors
    ///
    /// Fails with the error that a client would get. `connect` and the subscriptions need a
    /// connection, and are unknown here.
    pub async fn call<M: Method>(&self, params: M) -> Result<M::Output, wire::Error> {
        self.process.api().methods.call(params, &self.caller(), self).await.map_err(to_wire)
    }

    fn caller(&self) -> Caller {
        Caller::host(self.text, self.process.closing.clone())
    }

    /// Subscribes to the events of all sessions from now on.
    pub fn events(&self) -> Events {
        Events::subscribe(&self.process.hub)
    }

    /// What this gateway has done since it started, in the OpenMetrics text format that Prometheus
    /// reads. The server offers the same at `/metrics`.
    pub fn metrics(&self) -> String {
        self.process.publisher.metrics(self.process.connections.len())
    }

    /// What `spender` has used. A run's own usage is in its ending, and a session's in its entry.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::Store`] if the store cannot be read.
    pub async fn spending(&self, spender: &Spender) -> Result<Spending, Error> {
        Ok(self.process.agents.services().meter.spending(spender).await?)
    }

    /// The bytes of a file in a reply or in chat history, by its blob's key or its `media://`
    /// address. `None` if there is none, or it has expired.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::Store`] if the store cannot be read.
    pub async fn file(&self, address: &str) -> Result<Option<Bytes>, Error> {
        let key = address.strip_prefix("media://").unwrap_or(address);
        Ok(self.process.agents.services().sessions.store.blob(key).await?)
    }

    /// Puts the configuration, models, tools, channels and methods of `builder` in force. The
    /// store, the bus and the clock stay as they are. Returns a clone of this handle, which need
    /// not be kept.
    ///
    /// Running turns end as they began. Every handle, connection, event stream and router carries
    /// on, and so does whatever has not changed: a channel with the same
    /// [revision](cheliped_delivery::Account::revision), an MCP server, a background command.
    ///
    /// # Errors
    ///
    /// Fails as [`GatewayBuilder::start`] does, or after a shutdown. Nothing has changed then.
    pub async fn reload(&self, builder: GatewayBuilder) -> Result<Self, StartError> {
        builder.check_methods()?;
        self.process.reload(builder.setup, builder.methods).await?;
        Ok(self.clone())
    }

    /// Refuses new runs, gives running ones `grace` to end, and closes all connections. Runs
    /// that have not ended by then continue at the next start.
    ///
    /// A second call with less grace hurries the first.
    pub async fn shutdown(&self, grace: Duration) {
        self.process.shutdown(grace).await;
    }
}

/// A gateway serves workers in its own process, or over a transport of your own.
#[async_trait]
impl Dispatcher for Gateway {
    async fn request(
        &self,
        endpoint: Endpoint,
        token: &str,
        body: Bytes,
    ) -> Result<Answer, DispatchError> {
        let services = self.process.agents.services();
        let pass = services.workers.authorize(endpoint, token).await?;
        services.workers.answer(pass, services.hosts.clone(), &body).await
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("agents", &self.process.agents).finish_non_exhaustive()
    }
}
