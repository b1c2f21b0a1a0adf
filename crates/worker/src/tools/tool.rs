use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_protocol::ApprovalRequest;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, ToolContext};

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

/// Reads the arguments that a model wrote. The error names the one that is wrong.
///
/// An argument that is wanted as a number, a boolean, a list or an object may come as its JSON text.
pub fn parse_args<T: DeserializeOwned>(json: &str) -> Result<T, ToolError> {
    let first =
        match serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)) {
            Ok(args) => return Ok(args),
            Err(error) => error,
        };
    let unquoted = || {
        let (mut args, mut path) =
            (serde_json::from_str::<Value>(json).ok()?, first.path().to_string());
        loop {
            let wrong = args.get_mut(&path)?;
            *wrong = serde_json::from_str(wrong.as_str()?)
                .ok()
                .filter(|inner: &Value| !inner.is_string())?;
            match serde_path_to_error::deserialize(&args) {
                Ok(args) => return Some(args),
                Err(error) => path = error.path().to_string(),
            }
        }
    };
    unquoted().ok_or_else(|| ToolError::new(format!("invalid arguments: {first}")))
}

/// What a model is told about a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

    /// A tool whose arguments are an `Args`.
    pub fn of<Args: JsonSchema>(name: &str, description: &str) -> Self {
        // Several providers take neither references nor `$schema`.
        let settings =
            SchemaSettings::draft07().with_transform(RecursiveTransform(trim)).with(|settings| {
                settings.inline_subschemas = true;
                settings.meta_schema = None;
            });
        let mut schema = settings.into_generator().into_root_schema_for::<Args>();
        schema.remove("title");
        schema.remove("description");
        schema
            .ensure_object()
            .entry("properties")
            .or_insert_with(|| Value::Object(Default::default()));
        Self::new(name, description, schema.to_value())
    }
}

/// Drops what tells a model nothing. Every request pays for these bytes.
fn trim(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices
                .retain(|choice| if key == "type" { choice != "null" } else { !choice.is_null() });
        }
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only] = types.as_slice()
    {
        schema.insert("type".into(), only.clone());
    }
    let is_number = schema.get("type").is_some_and(|kind| kind == "integer" || kind == "number");
    schema.retain(|key, value| match key.as_str() {
        "format" => !is_number,
        "minimum" => *value != 0,
        "default" => !(value.is_null() || *value == false),
        _ => true,
    });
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
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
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
