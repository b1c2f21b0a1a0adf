//! The JSON Schema of a tool's arguments.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// The JSON Schema of a tool's arguments. Every model request repeats it, so it is kept as text,
/// which `serde_json` writes out as it is.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct ToolSchema(Arc<RawValue>);

impl ToolSchema {
    /// The schema as JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn of<Args: JsonSchema>() -> Self {
        Self::generate(SchemaGenerator::into_root_schema_for::<Args>)
    }

    fn generate(root_schema: fn(SchemaGenerator) -> Schema) -> Self {
        // Several providers take neither references nor `$schema`.
        let settings =
            SchemaSettings::draft07().with_transform(RecursiveTransform(trim)).with(|settings| {
                settings.inline_subschemas = true;
                settings.meta_schema = None;
            });
        let mut schema = root_schema(settings.into_generator());
        schema.remove("title");
        schema.remove("description");
        schema
            .ensure_object()
            .entry("properties")
            .or_insert_with(|| Value::Object(Default::default()));
        schema.to_value().into()
    }
}

impl From<Value> for ToolSchema {
    fn from(schema: Value) -> Self {
        // A `Value` always has a JSON form.
        Self(to_raw_value(&schema).unwrap_or_default().into())
    }
}

impl PartialEq for ToolSchema {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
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
