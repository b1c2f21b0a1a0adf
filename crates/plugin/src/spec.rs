use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PricedModel, ToolSchema};

/// What a model is told about a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name by which the tool is called.
    pub name: Arc<str>,
    /// What the tool does.
    pub description: Arc<str>,
    /// The JSON Schema of the tool's arguments.
    pub parameters: ToolSchema,
    /// Whether a call is [safe to repeat](crate::Tool::IDEMPOTENT).
    #[serde(default)]
    pub is_idempotent: bool,
    /// Whether calls may [run at the same time](crate::Tool::PARALLEL).
    #[serde(default)]
    pub is_parallel: bool,
    /// The model that the tool pays for an image or for speech.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) media_model: Option<PricedModel>,
}

impl ToolSpec {
    /// A tool whose arguments have the JSON Schema `parameters`.
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self::with_schema(name, description, parameters.into())
    }

    /// A tool whose arguments are an `Args`.
    pub fn of<Args: JsonSchema>(name: &str, description: &str) -> Self {
        Self::with_schema(name, description, ToolSchema::of::<Args>())
    }

    /// Declares that the tool changes nothing, which makes it idempotent and parallel.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_idempotent: true, is_parallel: true, ..self }
    }

    fn with_schema(name: &str, description: &str, parameters: ToolSchema) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            is_idempotent: false,
            is_parallel: false,
            media_model: None,
        }
    }

    /// The model that each call pays for, if the tool is a [`Generate`](crate::Generate).
    pub fn media_model(&self) -> Option<&PricedModel> {
        self.media_model.as_ref()
    }
}
