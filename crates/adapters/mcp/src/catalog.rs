//! A server's tools, as models are told about them.

use cheliped_plugin::ToolSpec;
use cheliped_types::{json_schema, text};
use rmcp::model::{JsonObject, PaginatedRequestParams, Tool};
use rmcp::{Peer, RoleClient};
use serde_json::Value;

use crate::ToolFilter;
use crate::error::ServerError;

const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;
const MAX_DESCRIPTION_CHARS: usize = 4000;
/// Each may copy a large definition.
const MAX_BRANCHES: usize = 32;

pub(crate) async fn list(
    peer: &Peer<RoleClient>,
    filter: &ToolFilter,
) -> Result<Vec<ToolSpec>, ServerError> {
    let mut tools = Vec::<ToolSpec>::new();
    let mut bytes = 0;
    let mut cursor = None;
    if peer.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) {
        return Ok(tools);
    }
    for _ in 0..MAX_PAGES {
        let page = peer.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor)));
        let page = page.await?;
        for tool in page.tools.iter().filter(|tool| filter.allows(&tool.name)) {
            if tools.iter().any(|known| *known.name == tool.name) {
                continue;
            }
            let tool = spec(tool);
            bytes += tool.name.len() + tool.description.len() + tool.parameters.as_str().len();
            tools.push(tool);
            if tools.len() > MAX_TOOLS || bytes > MAX_BYTES {
                return Err(ServerError::new("its list of tools is too long; set `toolFilter`"));
            }
        }
        cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(ServerError::new(format!("its list of tools has more than {MAX_PAGES} pages")))
}

fn spec(tool: &Tool) -> ToolSpec {
    let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default();
    let description = text::prefix(description, MAX_DESCRIPTION_CHARS);
    let mut schema = plain_object(&tool.input_schema).into();
    json_schema::visit_each(&mut schema, &state_items);
    ToolSpec::new(&tool.name, description, schema)
}

/// Providers refuse a whole request over one array that does not say what it holds.
fn state_items(schema: &mut JsonObject) {
    let is_array = |kind: &Value| kind == "array";
    if schema.get("type").is_some_and(|kind| {
        is_array(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_array))
    }) {
        schema.entry("items").or_insert_with(|| JsonObject::new().into());
    }
}

/// Providers want an object with properties at the top, and no choice. The result may allow more
/// than `original`; the server still checks the arguments.
fn plain_object(original: &JsonObject) -> JsonObject {
    let root = Value::Object(original.clone());
    let resolve = |schema: &Value| {
        let pointer =
            schema.get("$ref").and_then(Value::as_str).and_then(|to| to.strip_prefix('#'));
        pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema).clone()
    };
    let branches =
        |key| original.get(key).and_then(Value::as_array).into_iter().flatten().take(MAX_BRANCHES);
    let certain = [root.clone(), resolve(&root)].into_iter().chain(branches("allOf").map(resolve));
    let possible = branches("anyOf").chain(branches("oneOf")).map(resolve);

    let mut properties = JsonObject::new();
    let mut required = Vec::new();
    for part in certain {
        add_properties(&mut properties, &part);
        for name in part.get("required").and_then(Value::as_array).into_iter().flatten() {
            if !required.contains(name) {
                required.push(name.clone());
            }
        }
    }
    possible.for_each(|part| add_properties(&mut properties, &part));

    let mut schema = original.clone();
    for key in ["$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "required"] {
        schema.remove(key);
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    schema
}

/// A property that two parts describe differently may be either.
fn add_properties(properties: &mut JsonObject, part: &Value) {
    for (name, schema) in part.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let known = properties.entry(name).or_insert_with(|| schema.clone());
        if known == schema {
            continue;
        }
        match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(choices) => choices.push(schema.clone()),
            None => *known = serde_json::json!({ "anyOf": [known.take(), schema] }),
        }
    }
}
