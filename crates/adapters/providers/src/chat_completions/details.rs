//! OpenRouter's `reasoning_details`, which several models demand back after a tool call.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Serialize, Deserialize)]
pub(super) struct Detail {
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u64>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

/// Adds `piece` to `details`. Readable reasoning is streamed, and its signature is for all of it.
pub(super) fn add(details: &mut Vec<Detail>, piece: Detail) {
    let is_readable = matches!(piece.r#type.as_str(), "reasoning.text" | "reasoning.summary");
    let continued = details.last_mut().filter(|last| {
        let is_signed =
            last.fields.get("signature").and_then(Value::as_str).is_some_and(|it| !it.is_empty());
        is_readable && !is_signed && (&last.r#type, last.index) == (&piece.r#type, piece.index)
    });
    let Some(last) = continued else { return details.push(piece) };
    for (name, value) in piece.fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let is_text = matches!(name.as_str(), "text" | "summary");
        match (last.fields.entry(name).or_insert(Value::Null), value) {
            (Value::String(text), Value::String(more)) if is_text => text.push_str(&more),
            (field, value) => *field = value,
        }
    }
}
