//! Tools with schemas so plain that every provider takes them.

use serde_json::{Map, Value, json};

use crate::ToolSpec;

/// `tool` with no more than the name and the type of each argument. Its description then has the whole
/// schema, so the model loses nothing. `None` if its schema is plain already.
pub(crate) fn plain(tool: &ToolSpec) -> Option<ToolSpec> {
    let whole: Value = serde_json::from_str(tool.parameters.as_str()).ok()?;
    let properties = whole.get("properties").and_then(Value::as_object).into_iter().flatten();
    let properties = Map::from_iter(properties.map(|(name, it)| (name.clone(), type_of(it))));
    let schema = json!({ "type": "object", "properties": properties });
    if schema == whole {
        return None;
    }
    let mut tool = tool.clone();
    tool.description = format!("{} Its arguments: {whole}", tool.description).into();
    tool.parameters = schema.into();
    Some(tool)
}

fn type_of(schema: &Value) -> Value {
    let field = |name| schema.get(name).unwrap_or(&Value::Null);
    let either = field("anyOf").get(0).or(field("oneOf").get(0));
    match (field("type").get(0).unwrap_or(field("type")).as_str(), either) {
        (Some("array"), _) => json!({ "type": "array", "items": type_of(field("items")) }),
        (Some(kind @ ("object" | "number" | "integer" | "boolean")), _) => json!({ "type": kind }),
        (None, Some(first)) => type_of(first),
        _ if schema.get("$ref").is_some() => json!({ "type": "object" }),
        _ => json!({ "type": "string" }),
    }
}
