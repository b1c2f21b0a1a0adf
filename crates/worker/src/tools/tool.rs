use async_trait::async_trait;
use bytes::Bytes;
use cheliped_types::ApprovalRequest;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Image, ToolContext, ToolSpec, parse_args};

/// Something that a model can do.
///
/// A call is stored before it starts and never repeated, whatever happens to the process.
#[diagnostic::on_unimplemented(
    note = "implement `Tool`, or `DynTool` if the name and schema are known only at run time"
)]
pub trait Tool: Send + Sync + 'static {
    /// The name by which the model calls it.
    const NAME: &str;
    /// Tells the model what it does, and when to use it.
    const DESCRIPTION: &str;
    /// Its arguments, a struct. The model is shown the schema, with the fields' doc comments.
    type Args: DeserializeOwned + JsonSchema + Send;

    /// Runs one call. If the run is stopped, the future is dropped.
    fn call(
        &self,
        args: Self::Args,
        context: &ToolContext,
    ) -> impl Future<Output = Result<ToolOutput, ToolError>> + Send;

    /// Says how a call may go ahead, or with an error that it may not. It comes before every call
    /// and may come several times, so it must have no effect.
    fn review(
        &self,
        args: Self::Args,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Clearance, ToolError>> + Send {
        let _ = (args, context);
        async { Ok(Clearance::Run) }
    }
}

/// How a tool call may go ahead.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Clearance {
    /// At once.
    Run,
    /// Once a person allows it. The run is parked meanwhile, and survives a restart.
    Ask(ApprovalRequest),
    /// As a background task. The turn goes on, and the result comes back as a new one.
    Background,
}

/// A [`Tool`] without its types. Every `Tool` is one.
#[async_trait]
pub trait DynTool: Send + Sync + 'static {
    /// What the model is told about it. Asked once, when the tool is added.
    fn spec(&self) -> ToolSpec;

    /// Runs one call, with the JSON text that the model wrote, which may be invalid.
    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError>;

    /// As [`Tool::review`].
    async fn review_json(&self, args: &str, context: &ToolContext) -> Result<Clearance, ToolError> {
        let _ = (args, context);
        Ok(Clearance::Run)
    }
}

#[async_trait]
impl<T: Tool> DynTool for T {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<T::Args>(T::NAME, T::DESCRIPTION)
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.call(parse_args(args)?, context).await
    }

    async fn review_json(&self, args: &str, context: &ToolContext) -> Result<Clearance, ToolError> {
        self.review(parse_args(args)?, context).await
    }
}

/// What a tool call returned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model is shown.
    pub text: String,
    /// Images for the model to look at: PNG, JPEG, GIF or WebP.
    pub images: Vec<Image>,
    /// Files for the user. They go out with the reply.
    pub files: Vec<OutputFile>,
    /// Ends the turn with this as its answer, without asking the model again.
    pub answer: Option<String>,
    /// Why the work failed although there is output to show, such as a command's exit code. A job
    /// or a background task that consists of this call then counts as failed.
    pub failure: Option<String>,
    /// What the call has done. The effects are stored with its result and summed up for the run.
    pub effects: Vec<cheliped_types::ToolEffect>,
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl ToolOutput {
    /// Adds `effect` to the output's [`effects`](Self::effects).
    #[must_use]
    pub fn with_effect(mut self, effect: cheliped_types::ToolEffect) -> Self {
        self.effects.push(effect);
        self
    }
}

/// A file that a tool has made or found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputFile {
    /// Its name, without a folder.
    pub name: String,
    /// Its media type.
    pub mime_type: String,
    /// Its bytes.
    #[serde(with = "crate::remote::base64_bytes")]
    pub bytes: Bytes,
}

impl OutputFile {
    /// The file `name`, of the type `mime_type`.
    pub fn new(
        name: impl Into<String>,
        mime_type: impl Into<String>,
        bytes: impl Into<Bytes>,
    ) -> Self {
        Self { name: name.into(), mime_type: mime_type.into(), bytes: bytes.into() }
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
