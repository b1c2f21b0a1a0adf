//! What a model is told of a tool, and reading the arguments that it writes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ToolError, ToolSchema};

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
    pub parameters: ToolSchema,
    /// The model that the tool pays for an image or for speech.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) media_model: Option<crate::media::PricedModel>,
}

impl ToolSpec {
    /// A tool whose arguments have the JSON Schema `parameters`.
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: parameters.into(),
            media_model: None,
        }
    }

    /// A tool whose arguments are an `Args`.
    pub fn of<Args: JsonSchema>(name: &str, description: &str) -> Self {
        let parameters = ToolSchema::of::<Args>();
        Self { name: name.into(), description: description.into(), parameters, media_model: None }
    }
}
