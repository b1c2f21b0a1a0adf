use std::path::PathBuf;

use cheliped_admission::{LedgerError, ResolveError};
use cheliped_sessions::{KeyError, SessionKey};
use cheliped_store::{StoreError, Unique};
use cheliped_types::{ContextError, Failure, RunKey, words};

/// Why a request was not carried out. The messages are fit to show to whoever asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong, and will stay so.
    #[error("{0}")]
    Invalid(String),
    /// No agent has this name.
    #[error("unknown agent id {0:?}")]
    UnknownAgent(String),
    /// The agent source has no agent for a user of this tenant.
    #[error("there is no agent for this user of {0:?}")]
    UnknownTenant(String),
    /// The id in this field is empty, too long, or holds a control character.
    #[error("{0} must be 1 to 256 bytes long, without control characters")]
    InvalidId(&'static str),
    /// The input's context cannot be stored, or is not what the agent source expects.
    #[error(transparent)]
    Context(#[from] ContextError),
    /// There is no such thing, or it is somebody else's. The two cannot be told apart.
    #[error("unknown or expired {0}")]
    NotFound(Missing),
    /// A conversation with this id exists already.
    #[error("the conversation exists already")]
    ConversationExists,
    /// The conversation cannot be changed while one of its runs is open.
    #[error("the conversation has a run that has not ended")]
    Busy,
    /// The approval or the deferred call has been given another answer.
    #[error("{0}")]
    AlreadyResolved(String),
    /// The deferred call's time was up, or its run has ended.
    #[error("the call no longer waits for a result")]
    CallExpired,
    /// The session is archived, and takes no messages.
    #[error("the session {0} is archived; restore it with sessions.patch")]
    Archived(SessionKey),
    /// The send policy forbids messages in the session.
    #[error("send blocked by session policy")]
    SendBlocked,
    /// The idempotency key belongs to a request with other content.
    #[error("this idempotency key was used for another request")]
    KeyConflict,
    /// A value that must be unique, such as a session's label, is in use.
    #[error("the {0} is already in use")]
    Taken(Unique),
    /// The caller lacks the permission with this name.
    #[error("missing scope: {0}")]
    Forbidden(String),
    /// The session has as much queued input as it may.
    #[error("the session's queue is full")]
    QueueFull,
    /// This node has as much open work as it may.
    #[error("too much work is waiting")]
    Overloaded,
    /// This node is shutting down.
    #[error("the gateway is stopping or restarting")]
    Stopping,
    /// The run has failed. Asking again under its key gives the same error.
    #[error("{}", .1.message)]
    RunFailed(RunKey, Failure),
    /// A message is stored, but is not known to have reached its chat.
    #[error("{1}")]
    Undelivered(cheliped_delivery::DeliveryState, String),
    /// The scheduler refused the request.
    #[cfg(feature = "cron")]
    #[error(transparent)]
    Cron(cheliped_cron::CronError),
    /// The store failed, so the request may or may not have taken effect. The backend's own words
    /// may name hosts or paths, so they are only in the source and in the log.
    #[error("{}", describe(.0))]
    Store(#[source] StoreError),
    /// Something else stands in the way for now.
    #[error("{0}")]
    TryAgain(String),
    /// The request could not be served, and trying again will not help.
    #[error("{0}")]
    Unavailable(String),
}

words! {
    /// What a request has named that is [not there](Error::NotFound).
    pub enum Missing {
        /// An approval.
        Approval = "approval id",
        /// A deferred call.
        Call = "call",
        /// A conversation.
        Conversation = "conversation",
        /// A place in a run's events.
        Cursor = "cursor",
        /// A file of a conversation.
        File = "file",
        /// A message of a conversation.
        Message = "message",
        /// A run.
        Run = "run",
    }
}

fn describe(error: &StoreError) -> String {
    match error {
        StoreError::Damaged(_) => {
            "the store holds a damaged value; the gateway's log names it".into()
        }
        StoreError::Full | StoreError::Contended => error.to_string(),
        _ => "the store is unavailable".into(),
    }
}

impl Error {
    /// An [`Invalid`](Self::Invalid) error.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Store(error) => !matches!(error, StoreError::Damaged(_)),
            Self::Busy
            | Self::QueueFull
            | Self::Overloaded
            | Self::Stopping
            | Self::TryAgain(_) => true,
            _ => false,
        }
    }

    /// The HTTP status with which a service would pass the error on.
    pub fn http_status(&self) -> u16 {
        match self {
            Self::Invalid(_) | Self::InvalidId(_) | Self::Context(_) => 400,
            Self::UnknownTenant(_) | Self::Forbidden(_) | Self::SendBlocked => 403,
            Self::NotFound(_) | Self::UnknownAgent(_) => 404,
            Self::QueueFull | Self::Overloaded => 429,
            _ if self.is_invalid() || matches!(self, Self::Busy) => 409,
            _ if self.is_retryable() => 503,
            _ => 500,
        }
    }

    /// Whether the fault lies with the request itself.
    pub fn is_invalid(&self) -> bool {
        matches!(
            self,
            Self::Invalid(_)
                | Self::InvalidId(_)
                | Self::Context(_)
                | Self::NotFound(_)
                | Self::ConversationExists
                | Self::AlreadyResolved(_)
                | Self::CallExpired
                | Self::UnknownAgent(_)
                | Self::UnknownTenant(_)
                | Self::Archived(_)
                | Self::SendBlocked
                | Self::KeyConflict
                | Self::Taken(_)
        )
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "a request failed in the store");
        Self::Store(error)
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Store(error) => error.into(),
            LedgerError::Taken(what) => Self::Taken(what),
            LedgerError::QueueFull => Self::QueueFull,
            LedgerError::Overloaded => Self::Overloaded,
            LedgerError::Draining => Self::Stopping,
            other => Self::TryAgain(other.to_string()),
        }
    }
}

impl From<ResolveError> for Error {
    fn from(error: ResolveError) -> Self {
        match error {
            ResolveError::Expired => Self::CallExpired,
            ResolveError::Conflict => Self::AlreadyResolved(error.to_string()),
            _ => Self::NotFound(Missing::Call),
        }
    }
}

impl From<KeyError> for Error {
    fn from(error: KeyError) -> Self {
        Self::Invalid(error.to_string())
    }
}

#[cfg(feature = "cron")]
impl From<cheliped_cron::CronError> for Error {
    fn from(error: cheliped_cron::CronError) -> Self {
        match error {
            cheliped_cron::CronError::Store(error) => error.into(),
            other => Self::Cron(other),
        }
    }
}

/// Why a gateway did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The configuration contradicts itself.
    #[error("{path}: {problem}")]
    #[non_exhaustive]
    Config {
        /// The setting's path in the configuration.
        path: String,
        /// What is wrong with the setting.
        problem: String,
    },
    /// The gateway has been shut down, so it takes no new configuration.
    #[error("the gateway has been shut down")]
    ShutDown,
    /// An agent's folder cannot be made.
    #[error("cannot create the workspace {}: {cause}", path.display())]
    #[non_exhaustive]
    Workspace {
        /// The workspace's path.
        path: PathBuf,
        /// The operating system's error.
        cause: std::io::Error,
    },
}

impl StartError {
    /// A [`Config`](Self::Config) error for the setting at `path`.
    pub fn config(path: String, problem: String) -> Self {
        Self::Config { path, problem }
    }
}
