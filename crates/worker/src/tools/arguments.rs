//! A tool's arguments: the schema that a model is shown, and reading what it writes.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolError;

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
