//! Turns that something other than the built-in loop runs, such as a coding agent's own program.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_types::{TurnEvent, Usage};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};

use crate::{Image, ModelError};

/// Runs whole turns, with a loop and tools of its own.
///
/// What a runtime does cannot be seen, so a turn that it has begun is never retried, resumed or given to
/// a fallback.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Runs one turn. Dropping the future must stop all of its work.
    async fn run(&self, request: &RuntimeRequest) -> Result<RuntimeReply, RuntimeError>;

    /// A text that changes when the runtime's sessions stop being usable, as after a change of
    /// login. The text is stored, so it must hold no secret. The default is empty.
    fn identity(&self) -> String {
        String::new()
    }
}

/// A turn for a [`Runtime`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RuntimeRequest {
    /// The model's id, without the provider.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// The input, after whatever else of the conversation the runtime has not seen.
    pub prompt: String,
    /// The input's images.
    pub images: Vec<Image>,
    /// The runtime's own session to continue.
    pub resume: Option<String>,
    /// The folder to work in.
    pub workspace: Option<PathBuf>,
    /// How long the whole run may take.
    pub timeout: Option<Duration>,
    /// What the session to continue has cost in its earlier turns, in millionths of a US dollar.
    pub earlier_cost_micros: u64,
    /// Takes the answer while it is written.
    pub preview: Preview,
}

/// Shows a runtime's answer while it is written. The default shows it to nobody.
#[derive(Debug, Clone, Default)]
pub struct Preview(Option<UnboundedSender<TurnEvent>>);

impl Preview {
    /// A preview, and the events that it makes.
    pub fn channel() -> (Self, UnboundedReceiver<TurnEvent>) {
        let (sender, events) = unbounded();
        (Self(Some(sender)), events)
    }

    /// Begins a text that replaces what has been shown so far.
    pub fn restart(&self) {
        self.send(TurnEvent::ResponseStarted);
    }

    /// Adds `text` to what is shown.
    pub fn add(&self, text: &str) {
        self.send(TurnEvent::Text(text.into()));
    }

    fn send(&self, event: TurnEvent) {
        if let Some(sender) = &self.0 {
            let _ = sender.unbounded_send(event);
        }
    }
}

/// A [`Runtime`]'s answer.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct RuntimeReply {
    /// The text.
    pub text: String,
    /// The runtime's own session, for the next turn to continue.
    pub session: Option<String>,
    /// What the turn used, as far as the runtime tells.
    pub usage: Usage,
}

/// Why a [`Runtime`] has no answer.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RuntimeError {
    /// The runtime did nothing, so the next model may be asked.
    #[error("{0}")]
    NotStarted(String),
    /// The runtime did nothing, because it no longer has the session. The turn is tried again without.
    #[error("it no longer has the session")]
    SessionExpired,
    /// The runtime failed, and may have acted.
    #[error(transparent)]
    Failed(ModelError),
    /// The runtime failed after it had acted, and has reported what the turn used.
    #[error("{0}")]
    FailedWithUsage(ModelError, Usage),
}
