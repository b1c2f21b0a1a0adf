use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_protocol::RunKey;
use cheliped_sessions::SessionKey;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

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
}

/// A [`Tool`] without its types. Every `Tool` is one.
#[async_trait]
pub trait DynTool: Send + Sync + 'static {
    /// What the model is told about it. Asked once, when the tool is added.
    fn spec(&self) -> ToolSpec;

    /// Runs one call, with the JSON text that the model wrote, which may be invalid.
    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError>;
}

#[async_trait]
impl<T: Tool> DynTool for T {
    fn spec(&self) -> ToolSpec {
        // Several providers take neither references nor `$schema`.
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<T::Args>();
        schema.remove("title");
        schema.remove("description");
        ToolSpec::new(T::NAME, T::DESCRIPTION, schema.to_value())
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let args = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(args))
            .map_err(|error| ToolError::new(format!("invalid arguments: {error}")))?;
        self.call(args, context).await
    }
}

/// What a model is told about a tool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name by which it is called.
    pub name: Arc<str>,
    /// What it does.
    pub description: Arc<str>,
    /// The JSON Schema of its arguments.
    pub parameters: Arc<Value>,
}

impl ToolSpec {
    /// A tool whose arguments have the JSON Schema `parameters`.
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters: parameters.into() }
    }
}

/// Where a tool call happens.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolContext {
    /// The run.
    pub run: RunKey,
    /// Its session.
    pub session: SessionKey,
    /// The folder to work in, if the agent has one.
    pub workspace: Option<PathBuf>,
    /// Folders outside the workspace that may be read: those that hold skills.
    pub readable: Vec<PathBuf>,
    /// Fires when the run is stopped. For work that would outlive the call's future.
    pub cancellation: CancellationToken,
}

impl ToolContext {
    /// A context without a workspace, for testing a tool.
    pub fn new(run: RunKey, session: SessionKey) -> Self {
        Self {
            run,
            session,
            workspace: None,
            readable: Vec::new(),
            cancellation: CancellationToken::new(),
        }
    }
}

/// What a tool call returned.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model is shown.
    pub text: String,
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { text: text.into() }
    }
}

/// Why a tool call failed. The model is shown it, and the turn goes on.
///
/// Any error converts to it with `?`, which is why it does not implement `Error` itself.
#[derive(Debug, Clone, PartialEq)]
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
