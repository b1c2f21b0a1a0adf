//! Answers that have to fit a schema: by the format's own structured output where the server has it,
//! and otherwise as the arguments of a tool that the model is made to call.

use cheliped_plugin::{ModelEvent, ModelRequest, ModelStream, ToolSchema, ToolSpec};
use cheliped_types::ToolChoice;
use futures::{StreamExt, stream};
use serde_json::{Map, Value};

use crate::stream::BufferedBytes;
use crate::vendor::Vendor;
use crate::{Api, Compat, anthropic};

const NAME: &str = "final_answer";
const DESCRIPTION: &str = "Gives your answer. Call this last, and by itself.";

/// A request with a schema, in the form that its server takes.
pub(crate) enum Adapted {
    /// The request's schema is one that the server enforces.
    Native(ModelRequest),
    /// The request has no schema any more, and has a tool for the answer.
    ByTool(ModelRequest),
}

/// `None` if `request` has no schema.
pub(crate) fn adapt(
    request: &ModelRequest,
    api: Api,
    vendor: Vendor,
    compat: &Compat,
) -> Option<Adapted> {
    let schema: Value = serde_json::from_str(request.output_schema.as_ref()?.as_str()).ok()?;
    let mut request = request.clone();
    // Another tool has to be called first, so this response is not the answer.
    if request.tool_choice != ToolChoice::Auto {
        request.output_schema = None;
        return Some(Adapted::Native(request));
    }
    let native = match (api, vendor) {
        (Api::AnthropicMessages, _) if anthropic::has_structured_output(&request) => {
            strict(&schema)
        }
        (Api::AnthropicMessages, _) => None,
        _ if compat.supports_json_schema_response_format == Some(false) => None,
        (_, Vendor::OpenAi) => strict(&schema),
        // Most servers enforce a schema with a grammar, which leaves no way to call a tool.
        (Api::ChatCompletions | Api::Ollama, _) if request.tools.is_empty() => Some(schema.clone()),
        _ => None,
    };
    request.output_schema = native.map(ToolSchema::from);
    if request.output_schema.is_some() {
        return Some(Adapted::Native(request));
    }
    if can_be_forced(&request, api, vendor) {
        request.tool_choice = match request.tools.is_empty() {
            true => ToolChoice::Tool(NAME.into()),
            false => ToolChoice::Required,
        };
    }
    request.tools.push(ToolSpec::new(NAME, DESCRIPTION, schema));
    Some(Adapted::ByTool(request))
}

/// Where it cannot, the input's own words and the worker's corrections have to do.
fn can_be_forced(request: &ModelRequest, api: Api, vendor: Vendor) -> bool {
    match (api, vendor) {
        (Api::AnthropicMessages, _) => !anthropic::thinks(request, vendor),
        (Api::Ollama, _) | (_, Vendor::Zai) => false,
        (_, Vendor::DeepSeek) => request.thinking == Default::default(),
        _ => true,
    }
}

/// Turns the call of the answer's tool into the response's text. Other text is held back, and counts
/// only if no such call comes.
pub(crate) fn answer_as_text(events: ModelStream) -> ModelStream {
    let (mut prose, mut held) = (Some(String::new()), BufferedBytes::default());
    let translate = move |event| {
        let events = match event {
            Ok(ModelEvent::Text(text)) => {
                prose.iter_mut().for_each(|prose| prose.push_str(&text));
                vec![held.add(text.len(), &mut Vec::new()).map(|()| ModelEvent::Progress)]
            }
            Ok(ModelEvent::TextReset) => {
                prose.iter_mut().for_each(String::clear);
                Vec::new()
            }
            Ok(ModelEvent::ToolCall(call)) if call.name == NAME => {
                Vec::from_iter(prose.take().map(|_| Ok(ModelEvent::Text(call.arguments))))
            }
            Ok(ModelEvent::Finished(_)) => prose
                .take()
                .map(|prose| Ok(ModelEvent::Text(prose)))
                .into_iter()
                .chain([event])
                .collect(),
            other => vec![other],
        };
        stream::iter(events)
    };
    events.flat_map(translate).boxed()
}

/// `schema` in the subset that OpenAI and Anthropic enforce: every object is closed, and all of its
/// properties are required. Bounds are dropped, and left to the worker's check. `None` if the subset
/// cannot express the schema, as for a map, a tuple or a recursive type.
fn strict(schema: &Value) -> Option<Value> {
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object()? {
        let (keyword, value) = match keyword.as_str() {
            keyword @ ("type" | "enum" | "const" | "description") => (keyword, value.clone()),
            "items" => ("items", strict(value)?),
            "anyOf" | "oneOf" => {
                ("anyOf", value.as_array()?.iter().map(strict).collect::<Option<_>>()?)
            }
            "properties" => {
                let properties = value.as_object()?;
                kept.insert("required".into(), properties.keys().cloned().collect());
                kept.insert("additionalProperties".into(), false.into());
                let each = properties.iter().map(|(name, it)| Some((name.clone(), strict(it)?)));
                ("properties", each.collect::<Option<Map<_, _>>>()?.into())
            }
            "additionalProperties" if *value == false => continue,
            "additionalProperties" | "patternProperties" | "prefixItems" | "allOf" | "$ref" => {
                return None;
            }
            _ => continue,
        };
        kept.insert(keyword.into(), value);
    }
    let has = |keyword| kept.contains_key(keyword);
    let is_object = |kind: &Value| kind == "object";
    let is_open_object = !has("properties")
        && kept.get("type").is_some_and(|kind| {
            is_object(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_object))
        });
    let is_whole = (has("type") || has("anyOf")) && !(has("anyOf") && has("properties"));
    (is_whole && !is_open_object).then(|| kept.into())
}
