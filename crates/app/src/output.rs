//! Typed answers. Providers take only an object, so any other type travels as the field of one.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    value: T,
}

fn schema_of<T: JsonSchema>() -> Schema {
    // Several providers take neither references nor `$schema`.
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
}

fn is_object(schema: &Schema) -> bool {
    schema.get("type").is_some_and(|kind| kind == "object") && schema.get("oneOf").is_none()
}

/// The schema, as text, of an answer that is a `T`.
pub(crate) fn schema<T: JsonSchema>() -> String {
    let schema = Some(schema_of::<T>()).filter(is_object);
    schema.unwrap_or_else(schema_of::<Wrapped<T>>).to_value().to_string()
}

pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(answer: &str) -> serde_json::Result<T> {
    if is_object(&schema_of::<T>()) {
        serde_json::from_str(answer)
    } else {
        serde_json::from_str(answer).map(|wrapped: Wrapped<T>| wrapped.value)
    }
}
