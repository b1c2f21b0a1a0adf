//! What a tool call returns.

use std::time::Duration;

use cheliped_types::{Deferral, Resolver, ToolEffect};
use serde::{Deserialize, Serialize};

use crate::{Image, OutputFile};

/// What a tool call returned. Any text converts into an output with `.into()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model is shown.
    pub text: String,
    /// Images for the model to look at: PNG, JPEG, GIF or WebP.
    pub images: Vec<Image>,
    /// Files for the user, which go out with the reply.
    pub files: Vec<OutputFile>,
    /// Ends the turn with this as its answer, without asking the model again.
    pub answer: Option<String>,
    /// Why the work failed although there is output to show, such as a command's exit code. A job
    /// or a background task that consists of this call then counts as failed.
    pub failure: Option<String>,
    /// What the call has done. The effects are stored with its result and summed up for the run.
    pub effects: Vec<ToolEffect>,
    /// If set, the result [comes later](Self::deferred), and the other fields are not used.
    pub deferral: Option<Deferral>,
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl ToolOutput {
    /// Puts the result off. The run is parked until the application resolves the call by its
    /// [key](crate::ToolContext::call_key), from any node. If that does not happen `within` this
    /// time, the model is told that the call has expired.
    pub fn deferred(within: Duration) -> Self {
        Self { deferral: Some(Deferral::new(within, Resolver::Application)), ..Self::default() }
    }

    /// Shows the model `value` as JSON.
    ///
    /// # Errors
    ///
    /// Fails if `value` has no JSON form.
    pub fn json(value: &impl Serialize) -> Result<Self, ToolError> {
        Ok(serde_json::to_string(value)?.into())
    }

    /// Adds `effect` to the output's [`effects`](Self::effects).
    #[must_use]
    pub fn with_effect(mut self, effect: ToolEffect) -> Self {
        self.effects.push(effect);
        self
    }
}

/// Why a tool call failed. The model is shown it, and the turn goes on.
///
/// Any error converts to it with `?`, which is why it does not implement `Error` itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolError {
    /// What the model is shown.
    pub message: String,
}

impl ToolError {
    /// A failure that `message` describes.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}
