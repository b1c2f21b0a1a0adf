//! The fields that a caller adds to a request's body.

use cheliped_plugin::ModelError;
use cheliped_types::FailureKind;
use serde_json::{Map, Value};

/// Adds `extra` to the JSON object `body`. Replacing a field could undo a budget's limit or the
/// stream, so that is refused.
pub(crate) fn extend(
    body: serde_json::Result<Vec<u8>>,
    extra: &Map<String, Value>,
) -> Result<Vec<u8>, ModelError> {
    let refuse = |why: String| ModelError::new(FailureKind::Format, why);
    let unsendable = |error: serde_json::Error| refuse(error.to_string());
    let body = body.map_err(unsendable)?;
    if extra.is_empty() {
        return Ok(body);
    }
    let mut fields: Map<String, Value> = serde_json::from_slice(&body).map_err(unsendable)?;
    for (name, value) in extra {
        // Fast mode has chosen one, and is charged for it.
        if name == "service_tier" && fields.contains_key(name) {
            continue;
        }
        if fields.insert(name.clone(), value.clone()).is_some() {
            return Err(refuse(format!(
                "the extra field {name:?} is one that the request has already"
            )));
        }
    }
    serde_json::to_vec(&fields).map_err(unsendable)
}
