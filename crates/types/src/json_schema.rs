//! JSON Schemas that tools and clients supply.

use serde_json::{Map, Value};

/// Calls `visit` on `schema`, and then on each schema within it.
pub fn visit_each(schema: &mut Value, visit: &impl Fn(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|it| visit_each(it, visit)),
        Value::Object(schema) => {
            visit(schema);
            for (keyword, value) in schema {
                match (keyword.as_str(), value) {
                    ("const" | "default" | "enum" | "examples", _) => {}
                    // These keys are names, even if one reads as a keyword.
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        named.values_mut().for_each(|it| visit_each(it, visit))
                    }
                    (_, value) => visit_each(value, visit),
                }
            }
        }
        _ => {}
    }
}
