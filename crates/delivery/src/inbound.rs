//! The receiving side of a chat channel.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_store::StoreError;

use crate::{Incoming, IncomingFile};

/// What receives an account's messages.
#[async_trait]
pub trait Inbound: Send + Sync {
    /// Connects, calls [`Inbox::connected`], and hands messages to `inbox` until the connection
    /// fails. It is then called again after a pause, and its future is dropped at shutdown.
    ///
    /// Acknowledge a message to the platform only once the inbox has accepted it. Log and
    /// acknowledge one that cannot be read, so that it does not hold up the next. If messages
    /// come by [webhook](Self::webhook), this checks the credentials and then waits for ever.
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError;

    /// The bytes of a file that came with a message. Asked only for messages that are let in.
    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        let _ = (file, max_bytes);
        Err(InboundError::Failed("this channel cannot fetch files".into()))
    }

    /// Shows the platform its credentials without taking a message or disturbing a connection that
    /// another process holds. `None` if it has no such test.
    async fn probe(&self) -> Option<Result<(), InboundError>> {
        None
    }

    /// What the ids of messages are counted within, besides the account's name and the chat: a bot's
    /// own id, say, where another bot would count from one again. It is stored, so it must not be a secret.
    fn id_scope(&self) -> Option<String> {
        None
    }

    /// What takes the platform's HTTP requests, if messages come that way.
    fn webhook(&self) -> Option<&dyn Webhook> {
        None
    }
}

/// Why an account does not receive. Operators see the text: it must hold no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InboundError {
    /// The failure may pass by itself.
    #[error("{0}")]
    Failed(String),
    /// The platform asks for a wait.
    #[error("the platform asks for a wait of {0:?}")]
    RateLimited(Duration),
    /// The platform refuses a setting, and will until that is changed.
    #[error("{problem}")]
    #[non_exhaustive]
    Misconfigured {
        /// The setting's key in the account's section, such as `botToken`.
        setting: &'static str,
        /// What the platform said.
        problem: String,
    },
}

impl InboundError {
    /// The platform refuses `setting`, and says `problem`.
    pub fn misconfigured(setting: &'static str, problem: impl Into<String>) -> Self {
        Self::Misconfigured { setting, problem: problem.into() }
    }
}

/// Takes the HTTP requests that a platform posts.
#[async_trait]
pub trait Webhook: Send + Sync {
    /// Where the gateway's server takes them, such as `/slack/events`.
    fn path(&self) -> &str;

    /// Answers one request. It comes from anyone until its signature is checked.
    async fn handle(&self, request: &WebhookRequest, inbox: &dyn Inbox) -> WebhookResponse;
}

/// A POST to a [`Webhook`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WebhookRequest {
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, of at most 1 MiB.
    pub body: Bytes,
    /// When the request arrived.
    pub at: cheliped_types::Timestamp,
}

impl WebhookRequest {
    /// The value of the header `name`, which is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// A [`Webhook`]'s answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebhookResponse {
    /// The HTTP status.
    pub status: u16,
    /// The body, as plain text.
    pub body: String,
}

impl WebhookResponse {
    /// `body` under `status`.
    pub fn new(status: u16, body: impl Into<String>) -> Self {
        Self { status, body: body.into() }
    }
}

/// Where an account's messages go.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Returns once `message` is on disk, or has been turned away for good. A repeat is harmless.
    ///
    /// Calls may overlap, but those for one chat must come one after another, in order.
    async fn accept(&self, message: Incoming) -> Result<(), InboxError>;

    /// As [`accept`](Self::accept), for a channel that can pass a refusal on to whoever sent the
    /// message. With `accept`, the chat is told instead.
    async fn offer(&self, message: Incoming) -> Result<Receipt, InboxError> {
        self.accept(message).await.map(|()| Receipt::Settled)
    }

    /// Whether the sender of `message` would get any answer in its chat. Nothing is stored. Ask
    /// before accepting an invitation, say. The default is yes.
    async fn admits(&self, message: &Incoming) -> Result<bool, InboxError> {
        let _ = message;
        Ok(true)
    }

    /// Hears that the room `from` has the id `to` from now on. Call it in the room's order of
    /// messages, and acknowledge the event only after it.
    async fn room_moved(&self, from: &str, to: &str) -> Result<(), InboxError> {
        let _ = (from, to);
        Ok(())
    }

    /// The commands to list in the platform's menu. With none, leave the menu as it is.
    fn commands(&self) -> Vec<MenuCommand> {
        Vec::new()
    }

    /// Hears that the account is connected and its credentials are good.
    fn connected(&self);

    /// What was last given to [`set_cursor`](Self::set_cursor), also before a restart.
    async fn cursor(&self) -> Result<Option<String>, InboxError>;

    /// Stores the account's place in the platform's stream of messages.
    async fn set_cursor(&self, cursor: &str) -> Result<(), InboxError>;
}

/// A chat command, as a platform's menu lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MenuCommand {
    /// The name, in lower-case letters and without the slash.
    pub name: String,
    /// What the command does, in at most 100 characters.
    pub description: String,
    /// What may follow the name, in at most 100 characters. Empty if nothing may.
    pub arguments: String,
}

impl MenuCommand {
    /// The command `/name`.
    pub fn new(name: &str, arguments: &str, description: &str) -> Self {
        Self { name: name.into(), description: description.into(), arguments: arguments.into() }
    }
}

/// What became of a message that was offered to an [`Inbox`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Receipt {
    /// The message is on disk, or its sender is not heard.
    Settled,
    /// An earlier message with other content has its id, so it was not taken.
    IdInUse,
}

/// The inbox cannot store anything now. Do not acknowledge the message; offer it again later.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the message could not be stored: {0}")]
pub struct InboxError(String);

impl InboxError {
    /// An error that `cause` explains.
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl From<StoreError> for InboxError {
    /// Logs the store's details and leaves them out, since a webhook's caller may see this error.
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "the store failed while a message was taken in");
        match error {
            StoreError::Full | StoreError::Contended => Self::new(error),
            _ => Self::new("the store is unavailable"),
        }
    }
}

impl From<InboxError> for InboundError {
    fn from(error: InboxError) -> Self {
        Self::Failed(error.to_string())
    }
}
